// Reads all that one inbox has stored, in Redis and in its archive, to search it for content.
import { mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { brotliDecompressSync } from 'node:zlib';
import { READ_COMMANDS } from '../support/redis.js';

/** A pack is compressed, so a plain search would miss what it holds. */
function readable(bytes) {
  const text = bytes.toString('latin1');
  if (/^[\t-~]*$/.test(text)) return text;
  try {
    return text + brotliDecompressSync(bytes).toString('latin1');
  } catch {
    return text;
  }
}

export const keysOf = (client, keyPrefix) => client.keys(`${keyPrefix}:*`);

/** Each key as `{ place, text }`. */
export async function readRedis(client, keyPrefix) {
  const keys = await keysOf(client, keyPrefix);
  const types = await client.pipeline(keys.map((key) => ['type', key])).exec();
  const reads = client.pipeline();
  for (const [index, key] of keys.entries()) {
    const [command, ...args] = READ_COMMANDS[types[index][1]] ?? ['get'];
    reads.callBuffer(command, key, ...args);
  }
  const bytesIn = (value) =>
    value instanceof Object && !Buffer.isBuffer(value)
      ? Object.entries(value).flat().flatMap(bytesIn)
      : [value];
  return (await reads.exec()).map(([, value], index) => ({
    place: `the key ${keys[index].slice(keyPrefix.length + 1)}`,
    text: [keys[index], ...bytesIn(value)].map((each) => readable(Buffer.from(each ?? ''))).join('\n'),
  }));
}

/** An archive on a volume that can be unmounted, which leaves an empty folder in its place. */
export function mountArchive(parent) {
  const root = mkdtempSync(join(parent, 'archive-'));
  for (const folder of ['volume', 'mount-point']) mkdirSync(join(root, folder));
  const show = (folder) => {
    symlinkSync(folder, join(root, 'next'));
    renameSync(join(root, 'next'), join(root, 'archive'));
  };
  show('volume');

  const readObject = async (name) => ({
    place: `the object ${name}`,
    // A folder has no content, and an object may have been deleted since the listing.
    text: await readFile(join(root, 'volume', name)).then(readable, () => ''),
  });
  return {
    url: pathToFileURL(join(root, 'archive')).href,
    goAway: () => show('mount-point'),
    comeBack: () => show('volume'),
    /** Each file on the volume as `{ place, text }`. */
    read: () => Promise.all(readdirSync(join(root, 'volume'), { recursive: true }).map(readObject)),
    stop: () => rmSync(root, { recursive: true, force: true, maxRetries: 5 }),
  };
}
