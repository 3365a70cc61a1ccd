import { randomUUID } from 'node:crypto';
import { mkdir, open, opendir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { addAbortSignal } from 'node:stream';
import { lacksMarker, markerOf, type Bucket } from './bucket.js';

const FOLDERS = { recursive: true, mode: 0o750 };
const FILES = { flush: true, mode: 0o640 };

function ifMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT') throw error;
}

/** A new name survives a power cut only once the folder that holds it has been synced. */
async function syncFolders(path: string, firstCreated = path): Promise<void> {
  for (let entry = path; entry !== dirname(firstCreated); entry = dirname(entry)) {
    const folder = await open(dirname(entry));
    await folder.sync().finally(() => folder.close());
  }
}

export function folderBucket(root: string): Bucket {
  /** A volume can go away at any moment, and leaves an empty folder that takes writes. So the marker is checked before and after each write. */
  async function whileMounted(name: string, write: () => Promise<void>): Promise<void> {
    const requireMarker = async (): Promise<void> => {
      if (!(await stat(join(root, markerOf(name))).catch(ifMissing))) throw new Error(lacksMarker(name));
    };
    await requireMarker();
    await write();
    await requireMarker();
  }

  async function* walk(
    folder: string,
    faults: unknown[],
  ): AsyncGenerator<{ name: string; writtenAt: number }> {
    const skip = (error: NodeJS.ErrnoException): undefined => {
      if (error.code !== 'ENOENT') faults.push(error);
    };
    for await (const entry of (await opendir(folder).catch(skip)) ?? []) {
      const path = join(folder, entry.name);
      const stats = await stat(path).catch(skip);
      if (stats?.isDirectory()) yield* walk(path, faults);
      else if (stats) yield { name: relative(root, path), writtenAt: stats.mtimeMs };
    }
  }

  return {
    put: (name, bytes, signal) =>
      whileMounted(name, async () => {
        const path = join(root, name);
        const created = await mkdir(dirname(path), FOLDERS);
        await writeFile(path, Buffer.isBuffer(bytes) ? bytes : bytes.read(), { ...FILES, signal });
        await syncFolders(path, created);
      }),

    async putMarker(name, bytes, isNew, signal) {
      const path = join(root, name);
      const created = isNew ? await mkdir(dirname(path), FOLDERS) : undefined;
      const draft = `${path}.${randomUUID()}`;
      try {
        await writeFile(draft, bytes, { ...FILES, signal });
        await rename(draft, path);
      } finally {
        await rm(draft, { force: true });
      }
      await syncFolders(path, created);
    },

    get: (name, signal) => readFile(join(root, name), { signal }).catch(ifMissing),

    async read(name, signal) {
      const file = await open(join(root, name)).catch(ifMissing);
      return (
        file &&
        addAbortSignal(
          signal,
          file.createReadStream().on('error', () => undefined),
        )
      );
    },

    delete: (name) => whileMounted(name, () => rm(join(root, name), { force: true })),

    async *list(folder) {
      const faults: unknown[] = [];
      yield* walk(join(root, folder), faults);
      if (faults.length > 0) throw faults[0];
    },
  };
}
