import { audit } from '../../access/audit.js';
import { isoTime } from '../../support/text.js';
import type { Command } from '../command.js';
import { print } from '../output.js';
import { COMMAND_LINE } from '../session.js';

export function addArchive(program: Command): void {
  program
    .command('archive')
    .description('manage the archive')
    .command('claim')
    .description('let this inbox write to the archive, as after a restore')
    .run(async ({ runtime }) => {
      const { store } = runtime;
      const from = await store.archived.ownership.claim();
      await audit(runtime, { by: COMMAND_LINE }, ['configuration', 'archive.claim'], {});
      print(
        from <= store.db.now()
          ? 'This inbox may write to the archive.'
          : `This inbox may write to the archive from ${isoTime(from)}, unless another is still using it.`,
      );
    });
}
