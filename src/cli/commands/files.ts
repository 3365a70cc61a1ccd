import { mkdir, open, rm, type FileHandle } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { noSuchTask } from '../../agents/task-refs.js';
import { numbered, safeName } from '../../files/names.js';
import { openFile, type TaskFile } from '../../files/read.js';
import { filesOf, requireWhole, type ResultOptions } from '../../tasks/result.js';
import { InboxError } from '../../support/errors.js';
import type { Command } from '../command.js';
import { note, print, printJson } from '../output.js';
import { EXIT } from '../session.js';

/** Never opens what exists, so an agent's name can neither replace a file nor lead through a symbolic link. */
async function create(folder: string, name: string): Promise<[path: string, FileHandle]> {
  await mkdir(folder, { recursive: true });
  for (let count = 1; ; count += 1) {
    const path = join(folder, numbered(name, count));
    try {
      return [path, await open(path, 'wx')];
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
    }
  }
}

async function save(file: TaskFile, folder: string, name: string): Promise<string> {
  const [path, handle] = await create(folder, name).catch(({ code }: NodeJS.ErrnoException) => {
    throw new InboxError('invalid_input', `--to must be a writable folder; ${folder} gave ${code}`);
  });
  try {
    await pipeline(file, handle.createWriteStream());
    return path;
  } catch (error) {
    await rm(path, { force: true });
    throw error;
  }
}

export function addFiles(tasks: Command): void {
  tasks
    .command('files <agent> <taskId>')
    .description("save the files of a task's result, and print their paths")
    .jsonFlag()
    .option('--to <folder>', 'where to save them; nothing in it is replaced', '.')
    .option('--partial', 'save what there is of a result that lacks content')
    .run(
      async (
        { inbox, runtime, json },
        agent: string,
        taskId: string,
        flags: ResultOptions & { to: string },
      ) => {
        const task = await inbox.tasks.get({ agent, taskId });
        if (!task) throw noSuchTask(agent);
        requireWhole(task, flags);
        const files = filesOf(task);
        if (files.length === 0) note('The result has no files.');
        const saved = [];
        for (const [n, chunks] of files.entries()) {
          const file = await openFile(runtime, task, chunks).catch((error: InboxError) => {
            if (error.code !== 'file_not_copied') throw error;
            note(`File ${n} was not saved. ${error.message}`);
            if (!flags.partial) process.exitCode = EXIT.failed;
          });
          if (!file) continue;
          const path = await save(file, flags.to, safeName(file.filename, `file-${n}`));
          saved.push({ n, path, filename: file.filename, mediaType: file.mediaType, size: file.size });
          if (!json) print(path);
        }
        if (json) printJson(saved);
      },
    );
}
