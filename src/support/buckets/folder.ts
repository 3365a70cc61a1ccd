import { mkdir, open, opendir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import type { Bucket } from './bucket.js';

function ifMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT') throw error;
}

async function syncFolder(path: string): Promise<void> {
  const folder = await open(path);
  await folder.sync().finally(() => folder.close());
}

export function folderBucket(root: string): Bucket {
  return {
    async put(name, bytes, signal) {
      const path = join(root, name);
      const created = await mkdir(dirname(path), { recursive: true, mode: 0o750 });
      await writeFile(path, bytes, { signal, flush: true, mode: 0o640 });
      // A new name survives a power cut only once the folder that holds it has been synced.
      for (let entry = path; entry !== dirname(created ?? path); entry = dirname(entry))
        await syncFolder(dirname(entry));
    },

    async get(name, signal) {
      const path = join(root, name);
      const bytes = await readFile(path, { signal }).catch(ifMissing);
      // Folders are never removed. If this one is missing too, the volume is not mounted.
      if (!bytes) await stat(dirname(path));
      return bytes;
    },

    async delete(name) {
      await stat(root);
      await rm(join(root, name), { force: true });
    },

    async *list(folder) {
      for await (const entry of (await opendir(join(root, folder)).catch(ifMissing)) ?? []) {
        const path = join(root, folder, entry.name);
        const stats = await stat(path).catch(ifMissing);
        if (stats?.isDirectory()) yield* this.list(relative(root, path));
        else if (stats) yield { name: relative(root, path), writtenAt: stats.mtimeMs };
      }
    },
  };
}
