// Answers the requests that Node's parser refuses, which never reach Express.
import { maxHeaderSize, STATUS_CODES, type ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { TIMINGS } from '../scheduling/timings.js';

/** As Node answers by itself. Any other fault is a 400. */
const STATUSES: Record<string, number> = {
  ERR_HTTP_REQUEST_TIMEOUT: 408,
  HPE_CHUNK_EXTENSIONS_OVERFLOW: 413,
};

const headOf = (status: number): string =>
  `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nConnection: close\r\n`;

const TOO_LONG = JSON.stringify({
  type: 'about:blank',
  title: STATUS_CODES[431],
  status: 431,
  code: 'too_large',
  detail: `The URL and the headers are larger than the limit of ${maxHeaderSize} bytes`,
});

export function answerUnreadable(
  { code = '' }: NodeJS.ErrnoException,
  socket: Duplex & { _httpMessage?: ServerResponse },
): void {
  const isTooLong = code === 'HPE_HEADER_OVERFLOW';
  // The parser reports each further piece of a request that has had its answer.
  if (isTooLong && socket.writableEnded) return;
  const canAnswer = socket.writable && !socket._httpMessage?.headersSent;
  if (canAnswer && isTooLong) {
    const fields = `Content-Type: application/problem+json\r\nContent-Length: ${TOO_LONG.length}\r\n`;
    socket.end(`${headOf(431)}${fields}\r\n${TOO_LONG}`);
    // Closing while the caller still writes would reset the connection, and the caller would not see the answer.
    setTimeout(() => socket.destroy(), TIMINGS.ingest.lingerMs).unref();
    return;
  }
  if (canAnswer) socket.write(`${headOf(STATUSES[code] ?? 400)}\r\n`);
  socket.destroy();
}
