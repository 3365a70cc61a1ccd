import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { json } from 'node:stream/consumers';

const HOST = '127.0.0.1';

/** A JSON server that can go away and come back. `answer` takes a request's body, and gives `{ status, body }`. */
export async function startServer(answer) {
  let outage;
  let placeholder;
  const server = createServer({ headersTimeout: 0, requestTimeout: 0 }, (request, response) => {
    const reply = ({ status = 200, body = {}, headers = {} }) =>
      // With no idle connection to break, a call during an outage fails in a way that proves that it never left.
      response
        .writeHead(status, { 'content-type': 'application/json', connection: 'close', ...headers })
        .end(JSON.stringify(body));
    json(request)
      .then((body) => (outage ? { status: 503, headers: { 'retry-after': '1' } } : answer(body)))
      .then(reply, () => response.destroy());
  });
  await once(server.listen(0, HOST), 'listening');
  const { port } = server.address();

  return {
    url: `http://${HOST}:${port}`,
    /** `how` is `closed`, which refuses connections, or `busy`, which answers 503. */
    async goAway(how) {
      outage = how;
      if (how === 'busy') return;
      // An open connection keeps the system from giving the port to another server meanwhile.
      placeholder = connect(port, HOST).on('error', () => {});
      await once(server, 'connection');
      server.close();
    },
    async comeBack() {
      if (!server.listening) await once(server.listen(port, HOST), 'listening');
      placeholder?.destroy();
      outage = undefined;
    },
    stop() {
      placeholder?.destroy();
      server.close();
      server.closeAllConnections();
    },
  };
}

/** Serves the texts in `files`, by their paths. */
export async function startFileHost() {
  const files = new Map();
  const server = createServer(({ url }, response) =>
    response.writeHead(files.has(url) ? 200 : 403, { connection: 'close' }).end(files.get(url)),
  );
  await once(server.listen(0, HOST), 'listening');
  return { files, url: `http://${HOST}:${server.address().port}`, stop: () => server.close() };
}
