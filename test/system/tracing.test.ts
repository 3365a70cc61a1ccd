import { writeFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { expect, test } from '@jest/globals';
import { startAgent } from '../support/agents.js';
import { tempFolder } from '../support/cleanup.js';
import { envFor, freshOptions } from '../support/inbox.js';
import { launch, ROOT, spawnService } from '../support/processes.js';
import { until } from '../support/until.js';

const SDK = `import { createRequire } from 'node:module';
const { NodeTracerProvider, SimpleSpanProcessor } = createRequire(${JSON.stringify(ROOT)})('@opentelemetry/sdk-trace-node');
const exporter = {
  export(spans, done) {
    for (const span of spans) {
      const { name, attributes, status, events } = span;
      console.log(JSON.stringify({ span: name, ...span.spanContext(), parent: span.parentSpanContext?.spanId, attributes, status, events }));
    }
    done({ code: 0 });
  },
  async shutdown() {},
};
const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
provider.register();
export const tracer = provider.getTracer('app');`;

const APP = `import { tracer } from './sdk.mjs';
import { createInbox } from ${JSON.stringify(pathToFileURL(`${ROOT}dist/src/index.js`).href)};
const inbox = await createInbox();
const save = (_event, { attempt }) => {
  if (attempt === 1) throw new Error('Cannot store PRIVATE');
  tracer.startSpan('save').end();
};
await inbox.subscribe('app', { 'task.completed': save }, { retry: { delayMs: 1 } });
await inbox.agents.set('live', { url: process.argv[2] });
await tracer.startActiveSpan('order', (span) => inbox.send('live', 'echo PRIVATE', { data: 'PRIVATE' }).finally(() => span.end()));`;

test('with the OpenTelemetry SDK, a send, its call, its pushes and its handler are one trace over two processes', async () => {
  const [cwd, agent, env] = [tempFolder(), await startAgent(), envFor(await freshOptions())];
  writeFileSync(`${cwd}/sdk.mjs`, SDK);
  writeFileSync(`${cwd}/app.mjs`, APP);
  const service = await spawnService({ cwd, env: { ...env, NODE_OPTIONS: '--import ./sdk.mjs' } });
  const app = launch(process.execPath, ['app.mjs', agent.url], { cwd, env });
  const spansOf = (process) => process.logs().filter(({ span }) => span);
  await until(() =>
    ['a2a-inbox deliver', 'order'].every(
      (name) => spansOf(app).filter(({ span }) => span === name).length >= (name === 'order' ? 1 : 2),
    ),
  );
  await until(() => spansOf(service).length >= 3);

  const spans = [...spansOf(app), ...spansOf(service)];
  const named = (name) => spans.findLast(({ span }) => span === name);
  const pathOf = (span) =>
    span
      ? [...pathOf(spans.find(({ spanId }) => spanId === span.parent)), span.span.replace('a2a-inbox ', '')]
      : [];
  expect(new Set(spans.map(({ traceId }) => traceId)).size).toBe(1);
  expect(spansOf(service).map((span) => pathOf(span).join())).toEqual(
    spansOf(service).map(() => 'order,send,call,receive'),
  );
  expect(pathOf(named('save')).join()).toMatch(/^order,send,(call,receive,)?deliver,save$/);
  const { traceId, spanId } = named('a2a-inbox call');
  expect(agent.calls.find(({ body }) => body?.method === 'SendMessage').headers.traceparent).toBe(
    `00-${traceId}-${spanId}-01`,
  );
  expect(spans.filter(({ status }) => status.code === 2)).toHaveLength(1);
  expect(JSON.stringify(spans)).not.toContain('PRIVATE');
});
