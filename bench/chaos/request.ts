import { request } from 'node:http';

/** Posts, and resolves to the status, or to the code of the error that came instead. */
export function statusOf(url, headers, body, timeout) {
  return new Promise((resolve) => {
    const outgoing = request(url, { method: 'POST', headers, timeout }, (response) => {
      response.on('error', () => {}).resume();
      resolve(response.statusCode);
    });
    outgoing.on('timeout', () => (resolve('timeout'), outgoing.destroy()));
    outgoing.on('error', ({ code }) => resolve(code)).end(body);
  });
}

export function tally(counts, key) {
  counts[key] = (counts[key] ?? 0) + 1;
}
