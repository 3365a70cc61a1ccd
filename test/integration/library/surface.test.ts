import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { openApiDocument } from '../../../src/api/openapi.js';
import { createProgram } from '../../../src/cli/program.js';
import { DEFINITIONS, readSettings } from '../../../src/config/settings.js';
import * as library from '../../../src/index.js';
import { EVENT_TYPES } from '../../../src/tasks/events.js';
import * as testing from '../../../src/testing.js';
import { connect, freshOptions } from '../../support/inbox.js';
import { ROOT } from '../../support/processes.js';

const REPORT = `${ROOT}test/fixtures/surface.txt`;
const source = (path) => readFileSync(ROOT + path, 'utf8');
const captured = (text, pattern) => Array.from(text.matchAll(pattern), ([, name]) => name);

/** One line for each field and each allowed value, so that an addition never changes an existing line. */
function schemaLines(path, schema) {
  if (schema.$ref) return [`${path}: ${schema.$ref.split('/').at(-1)}`];
  if (schema.anyOf) return schema.anyOf.flatMap((each) => schemaLines(path, each));
  if (schema.enum) return schema.enum.map((value) => `${path} = ${value}`);
  if (schema.items) return schemaLines(`${path}[]`, schema.items);
  const fields = Object.entries(schema.properties ?? {});
  if (fields.length === 0) return [`${path}: ${schema.type ?? 'any'}`];
  return fields.flatMap(([name, field]) =>
    schemaLines(`${path}.${name}${schema.required?.includes(name) ? '' : '?'}`, field),
  );
}

function httpLines() {
  const { paths, components } = openApiDocument();
  const content = (path, holder) =>
    Object.values(holder?.content ?? {}).flatMap(({ schema }) => schemaLines(path, schema));
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).flatMap(([method, { parameters, requestBody, responses }]) => {
      const route = `route ${method.toUpperCase()} ${path}`;
      const [[code, success]] = Object.entries(responses);
      const query = parameters
        .filter((each) => each.in === 'query')
        .flatMap(({ name, schema }) => schemaLines(`${route} query.${name}`, schema));
      return [
        `${route} ${code}`,
        ...query,
        ...content(`${route} body`, requestBody),
        ...content(`${route} answer`, success),
      ];
    }),
  );
  return [
    ...routes,
    ...Object.entries(components.schemas).flatMap(([name, schema]) => schemaLines(`shape ${name}`, schema)),
  ];
}

function commandLines(command, path = 'command') {
  return [command.name(), ...command.aliases()].flatMap((name) => [
    [
      path,
      name,
      ...command.registeredArguments.map((each) => (each.required ? `<${each.name()}>` : `[${each.name()}]`)),
    ].join(' '),
    // An argument that was required may become optional.
    ...(name === 'send' ? [`${path} send <agent> <text>`] : []),
    ...command.options.map(({ long }) => `${path} ${name} ${long}`),
    ...command.commands.flatMap((each) => commandLines(each, `${path} ${name}`)),
  ]);
}

const methodLines = (object, path) =>
  Object.entries(object).flatMap(([name, member]) =>
    typeof member === 'function' ? `${path}.${name}` : methodLines(member, `${path}.${name}`),
  );

function eventLines() {
  return EVENT_TYPES.flatMap((type) =>
    Object.keys(testing.fakeEvent(type)).map((field) => `event ${type}: ${field}`),
  );
}

async function surface() {
  const inbox = await connect(await freshOptions());
  const defaults = { ...readSettings({}, {}), dataDir: undefined };
  const types = source('src/index.ts')
    .match(/(?<=export type \{)[^}]*|(?<=, type )\w+/g)
    .flatMap((names) => names.match(/\w+/g));
  return [
    ...Object.keys(library).map((name) => `export ${name}`),
    ...Object.keys(testing).map((name) => `export testing ${name}`),
    ...types.map((name) => `export type ${name}`),
    ...methodLines(inbox, 'method inbox'),
    ...Object.entries(DEFINITIONS).map(
      ([key, { name }]) =>
        `setting ${name} (${key})${defaults[key] === undefined ? '' : ` = ${defaults[key]}`}`,
    ),
    ...captured(source('src/support/errors.ts'), /^ {2}\| '(\w+)'/gm).map((code) => `error ${code}`),
    ...captured(await inbox.metrics(), /^# TYPE (.*)/gm).map((metric) => `metric ${metric}`),
    ...commandLines(createProgram()),
    ...eventLines(),
    ...httpLines(),
  ];
}

test('nothing public is removed or changed, and every addition is in the report', async () => {
  const current = await surface();
  const reported = () => readFileSync(REPORT, 'utf8').split('\n').filter(Boolean);
  if (process.env.UPDATE_SURFACE)
    writeFileSync(REPORT, `${[...new Set([...reported(), ...current])].sort().join('\n')}\n`);

  const promised = reported();
  expect({
    breakingChanges: promised.filter((line) => !current.includes(line)),
    additionsToReportWithUpdateSurface: current.filter((line) => !promised.includes(line)),
  }).toEqual({ breakingChanges: [], additionsToReportWithUpdateSurface: [] });
});
