import { cpSync, mkdirSync, symlinkSync } from 'node:fs';
import { tempFolder } from '../../support/cleanup.js';
import { ROOT } from '../../support/processes.js';

/** A copy of an example in a folder from which it finds this package and its own dependencies, with these helpers. */
export function copyExample(name, ...helpers) {
  const outer = tempFolder();
  const folder = `${outer}/${name}`;
  cpSync(`${ROOT}examples/${name}`, folder, { recursive: true });
  for (const file of ['package.json', ...helpers])
    cpSync(`${ROOT}test/examples/project/${file}`, `${folder}/${file}`);
  symlinkSync(`${ROOT}test/examples/project/node_modules`, `${folder}/node_modules`);
  mkdirSync(`${outer}/node_modules`);
  symlinkSync(ROOT, `${outer}/node_modules/a2a-inbox`);
  return folder;
}
