import { createHash, hash } from 'node:crypto';
import { mkdirSync, renameSync, rmSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { defer } from './cleanup.js';
import { API_TOKEN } from './inbox.js';
import { standIn, task03 } from './stand-in.js';

/** Just over the size up to which a file stays inline. */
export const LARGE = (10 << 20) + 1;

export const sha256 = (bytes) => hash('sha256', bytes);

export async function sha256OfStream(stream) {
  const digest = createHash('sha256');
  for await (const piece of stream) digest.update(piece);
  return digest.digest('hex');
}

export const readFile = async (inbox, task, n = 0) => buffer(await inbox.tasks.file(task, n));

export const getFile = ({ url }, { agent, taskId }, n = 0, method = 'GET') =>
  fetch(`${url}/v1/agents/${agent}/tasks/${taskId}/files/${n}`, {
    method,
    headers: { authorization: `Bearer ${API_TOKEN}` },
  });

/** A part in the form of A2A 1.0. */
export const filePart = (bytes, fields = {}) => ({ raw: Buffer.from(bytes).toString('base64'), ...fields });

export const partsPush = (taskId, parts, flags = {}) => ({
  artifactUpdate: { taskId, contextId: 'ctx', artifact: { artifactId: 'out', parts }, ...flags },
});

export const endedWith = (id, parts) =>
  task03(id, 'completed', { artifacts: [{ artifactId: 'out', parts }] });

/** An agent that is polled. A task's id is its message's text, and `partsOf(id)` gives its result for each fetch. */
export const agentWith = (partsOf, options = {}) =>
  standIn({
    send: ({ message }) => task03(message.parts[0].text, 'working'),
    get: ({ id }) => endedWith(id, partsOf(id)),
    ...options,
  });

/** Leaves an empty mount point in place of a folder archive. Returns the function that brings it back. */
export function unmount({ folder }) {
  renameSync(folder, `${folder}-away`);
  mkdirSync(folder);
  defer(() => rmSync(`${folder}-away`, { recursive: true, force: true }));
  return () => renameSync(`${folder}-away`, folder);
}
