// The surface is a list of lines, one for each public name. The fixture keeps those that the user docs show.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { openApiDocument } from '../../../src/api/openapi.js';
import { createProgram } from '../../../src/cli/program.js';
import { EXIT } from '../../../src/cli/session.js';
import { DEFINITIONS, readSettings } from '../../../src/config/settings.js';
import * as library from '../../../src/index.js';
import { HTTP_STATUS } from '../../../src/support/errors.js';
import { EVENT_TYPES } from '../../../src/tasks/events.js';
import * as testing from '../../../src/testing.js';
import { connect, freshOptions } from '../../support/inbox.js';
import { ROOT } from '../../support/processes.js';

const FIXTURE = `${ROOT}test/fixtures/surface.txt`;
const source = (path) => readFileSync(ROOT + path, 'utf8');
const captured = (text, pattern) => Array.from(text.matchAll(pattern), ([, name]) => name);

const filesIn = (folder, pattern) =>
  readdirSync(ROOT + folder, { recursive: true })
    .filter((path) => pattern.test(path))
    .map((path) => source(`${folder}/${path}`));

const DOCS = [source('README.md'), ...filesIn('docs', /^(?!architecture).*\.md$/)].join('\n');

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

/** What only the source text shows: types, the fields of options, error codes, metrics' labels, spans and headers. */
function sourceLines() {
  const code = filesIn('src', /\.ts$/).join('\n');
  const types = source('src/index.ts')
    .match(/(?<=export type \{)[^}]*|(?<=, type )\w+/g)
    .flatMap((names) => names.match(/\w+/g));
  const fields = [...types, 'CallToAuthorize', 'CheckOptions', 'PushToVerify']
    .filter((type) => type !== 'Inbox')
    .flatMap((type) => {
      const [body = ''] = captured(
        code,
        new RegExp(`^export interface ${type}\\b[^{]*\\{$([^]*?)^\\}`, 'gm'),
      );
      return captured(body, /^ {2}(?:readonly )?(\w+)\??[:(]/gm).map((name) => `field ${type}.${name}`);
    });
  const labels = [
    ...code.matchAll(/\b(?:counter|gauge|histogram)\(\s*'(\w+)',\s*(?:'.*?'|".*?")((?:,\s*'\w+')+)/g),
  ].flatMap(([, metric, names]) => names.match(/\w+/g).map((name) => `label a2a_inbox_${metric} ${name}`));
  const headers = captured(DOCS, /`([A-Z]\w*(?:-[A-Z]\w*)+|webhook-\w+)[`:]/g).filter((name) =>
    code.toLowerCase().includes(`'${name.toLowerCase()}'`),
  );
  return [
    ...types.map((name) => `export type ${name}`),
    ...fields,
    ...labels,
    ...headers.map((name) => `header ${name}`),
    ...captured(code, /\btraced\(\s*'(\w+)'/g).map((step) => `span a2a-inbox ${step}`),
    ...Object.keys(HTTP_STATUS).map((name) => `error ${name}`),
  ];
}

async function surface() {
  const inbox = await connect(await freshOptions());
  const defaults = { ...readSettings({}, {}), dataDir: undefined, archiveUrl: undefined };
  return [
    ...Object.keys(library).map((name) => `export ${name}`),
    ...Object.keys(testing).map((name) => `export testing ${name}`),
    ...methodLines(inbox, 'method inbox'),
    ...Object.entries(DEFINITIONS).map(
      ([key, { name }]) =>
        `setting ${name} (${key})${defaults[key] === undefined ? '' : ` = ${defaults[key]}`}`,
    ),
    ...captured(await inbox.metrics(), /^# TYPE (.*)/gm).map((metric) => `metric ${metric}`),
    ...commandLines(createProgram()),
    ...Object.entries(EXIT).map(([meaning, code]) => `exit ${code}: ${meaning}`),
    ...eventLines(),
    ...httpLines(),
    ...sourceLines(),
  ];
}

const wordsOf = (text) => text.replaceAll('a2a_inbox_', '').match(/[\w-]+/g) ?? [];

/** The names that a user would write, without the line's kind, types, placeholders, default and outer fields. */
function namesIn(line) {
  const names = line
    .replace(/^(export (type|testing)|method inbox|(shape|field) \w+|\w+( a2a-inbox)?)/, '')
    .replace(line.startsWith('event ') ? ':' : /: [\w,]+$| \(\w+\).*| (counter|gauge|histogram|20\d)$/, ' ')
    .replace(/(?<= )(query|body|answer)\b|\{\w+\}|<\w+>|\[[\w-]*\]|\?/g, '')
    .replace(/^(route|shape)/.test(line) ? /(\.\w+)+(?=\.)/ : /^/, '');
  return wordsOf(names);
}

/** Makes the test of whether the code in a Markdown text has all the names of a line. */
function shownBy(markdown) {
  const words = new Set(wordsOf((markdown.match(/```[^]*?```|`[^`\n]+`|^\| \d /gm) ?? []).join(' ')));
  return (line) => namesIn(line).every((name) => words.has(name));
}

/** Whether one of the newest release's upgrade steps names a line. */
function hasUpgradeStep(line, changelog = source('CHANGELOG.md')) {
  const [, steps = ''] = changelog.split(/^## /m)[1].split(/^### Upgrading/m);
  return steps.split('\n').some((step) => shownBy(step)(line));
}

test('what the docs show is in the fixture, and changes only with an upgrade step', async () => {
  const current = await surface();
  const documented = current.filter(shownBy(DOCS));
  const read = () => readFileSync(FIXTURE, 'utf8').split('\n').filter(Boolean);
  if (process.env.UPDATE_SURFACE) {
    const kept = read().filter((line) => current.includes(line) || !hasUpgradeStep(line));
    writeFileSync(FIXTURE, `${[...new Set([...kept, ...documented])].sort().join('\n')}\n`);
  }

  const promised = read();
  const gone = promised.filter((line) => !current.includes(line));
  expect({
    goneWithoutAnUpgradeStep: gone.filter((line) => !hasUpgradeStep(line)),
    toRemoveWithUpdateSurface: gone.filter((line) => hasUpgradeStep(line)),
    toAddWithUpdateSurface: documented.filter((line) => !promised.includes(line)),
  }).toEqual({ goneWithoutAnUpgradeStep: [], toRemoveWithUpdateSurface: [], toAddWithUpdateSurface: [] });
});

test.each([
  ['command a2a-inbox tasks show <agent> <taskId>', true],
  ['command a2a-inbox tasks get --json', false],
  ['command a2a-inbox tasks sync <agent> <taskId>', false],
  ['method inbox.cancel', false],
  ['setting INBOX_OLD (old) = 1', false],
])('one upgrade step of the newest release must name all of "%s"', (line, isNamed) => {
  const changelog = [
    '# Changelog\n## 2\n- `cancel` is faster.',
    '### Upgrading from 1\n- Use `tasks get` for `tasks show`.\n- Do not cancel; use `sync`.',
    '## 1\n### Upgrading from 0\n- Drop `INBOX_OLD`.',
  ].join('\n');
  expect(hasUpgradeStep(line, changelog)).toBe(isNamed);
});
