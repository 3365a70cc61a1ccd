import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { defer } from './cleanup.js';

/** Serves `handler` on loopback until the test ends. */
export async function serve(handler, port = 0) {
  const server = createServer({ keepAliveTimeout: 120_000 }, handler);
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const stop = async () => {
    server.close();
    server.closeAllConnections();
  };
  defer(stop);
  return { url: `http://127.0.0.1:${server.address().port}`, port: server.address().port, stop };
}

/** Like `serve`, but reads each request whole, keeps it in `requests`, and ends the response after `answer`. */
export async function record(answer?, port = 0) {
  const requests = [];
  const server = await serve(async (incoming, response) => {
    const body = String(await buffer(incoming).catch(() => ''));
    const request = { method: incoming.method, url: incoming.url, headers: incoming.headers, body };
    requests.push(request);
    await answer?.(request, response);
    response.end();
  }, port);
  return { ...server, requests };
}

/** A port that nothing listens on. It is below the range that the system hands out, so it stays free. */
export async function freePort() {
  for (;;) {
    const port = 11_000 + Math.floor(Math.random() * 9000);
    const server = createServer();
    if (await once(server.listen(port, '127.0.0.1'), 'listening').catch(() => false)) {
      await once(server.close(), 'close');
      return port;
    }
  }
}
