import { spawnSync } from 'node:child_process';
import { cpSync, writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { parse, stringify } from 'yaml';
import { tempFolder } from '../support/cleanup.js';
import { read, snippets } from '../support/docs.js';
import { post, withAgent } from '../support/inbox.js';
import { ROOT, run } from '../support/processes.js';
import { status } from '../support/pushes.js';
import { quickStandIn } from '../support/stand-in.js';
import { eventually } from '../support/until.js';

const PROMTOOL = process.env.PROMTOOL_PATH ?? 'promtool';
const hasPromtool = spawnSync(PROMTOOL, ['--version']).status === 0;
const withPromtool = hasPromtool || process.env.CI ? test : test.skip;
const { rules } = parse(read('alerts.yml')).groups[0];

// A value for each minute of two hours, in promtool's notation.
const steady = (value) => `${value}+0x120`;
const rising = (step) => `0+${step}x120`;

const HEALTHY = {
  'redis_up{}': steady(1),
  'redis_memory_ratio{}': steady(0.5),
  'oldest_waiting_job_age_seconds{}': steady(2),
  'redis_replicas{state="awaited"}': steady(2),
  'redis_replicas{state="missing"}': steady(0),
  'loop_failing{loop="pack"}': steady(0),
  'archive_failing{}': steady(0),
  'parked_tasks{}': steady(0),
  'subscriber_health{subscriber="app",health="ok"}': steady(1),
  'subscriber_health{subscriber="app",health="absent"}': steady(0),
  'backlog{subscriber="app"}': steady(3),
  'dead_letters{subscriber="app"}': steady(0),
  'pushes_total{agent="live",verdict="applied"}': rising(100),
  'pushes_total{agent="live",verdict="rejected"}': rising(1),
  'endings{agent="live",source="push"}': rising(10),
  'endings{agent="live",source="poll"}': rising(1),
  'blocked_tasks{}': steady(0),
  'queued_requests{agent="live"}': steady(50),
  'sends_total{agent="live",status="answered"}': rising(5),
  'queue_held{}': steady(0),
  'unknown_requests{agent="live"}': steady(0),
};

/** What differs from a healthy inbox, and then all the alerts that must be firing after two hours. */
const CASES = [
  [{}],
  [{ 'redis_up{}': '1+0x119 0' }],
  [{ 'redis_up{}': '1+0x100' }, 'Absent'],
  [{ 'redis_up{}': steady(0) }, 'RedisDown', 'RedisDown'],
  [{ 'redis_memory_ratio{}': steady(0.7) }, 'RedisFilling'],
  [{ 'redis_memory_ratio{}': steady(0.85) }, 'RedisFilling', 'RedisNearlyFull'],
  [{ 'oldest_waiting_job_age_seconds{}': rising(60) }, 'WorkersBehind'],
  [{ 'redis_replicas{state="missing"}': steady(1) }, 'ReplicaMissing'],
  [{ 'loop_failing{loop="pack"}': '0+0x115 1+0x5' }],
  [{ 'loop_failing{loop="pack"}': steady(1) }, 'LoopFailing'],
  [{ 'archive_failing{}': steady(1) }, 'ArchiveFailing'],
  [{ 'parked_tasks{}': steady(4) }, 'ArchiveFailing'],
  [{ 'subscriber_health{subscriber="app",health="absent"}': steady(1) }, 'SubscriberUnhealthy'],
  [
    {
      'subscriber_health{subscriber="app",health="absent"}': steady(1),
      'backlog{subscriber="app"}': steady(0),
    },
  ],
  [{ 'backlog{subscriber="app"}': '90000-100x120' }],
  [{ 'backlog{subscriber="app"}': rising(100) }, 'BacklogGrowing'],
  [{ 'dead_letters{subscriber="app"}': steady(1) }, 'DeadLetters'],
  [{ 'pushes_total{agent="live",verdict="rejected"}': rising(50) }, 'PushesRejected'],
  [{ 'endings{agent="live",source="push"}': steady(0) }],
  [{ 'endings{agent="live",source="push"}': '0+10x20 200+0x100' }, 'PushesStopped'],
  [{ 'blocked_tasks{}': steady(1) }, 'TasksBlocked'],
  [{ 'sends_total{agent="live",status="answered"}': steady(7) }, 'QueueStuck'],
  [{ 'sends_total{agent="live",status="answered"}': '_x121' }, 'QueueStuck'],
  [{ 'queue_held{}': steady(1) }, 'QueueHeld'],
  [{ 'unknown_requests{agent="live"}': steady(1) }, 'UnknownRequests'],
];

/** Two processes report each series, and a shared fault must still give one alert. */
const toPromtool = ([changes, ...firing]) => ({
  name: JSON.stringify(changes),
  interval: '1m',
  input_series: Object.entries({ ...HEALTHY, ...changes }).flatMap(([series, values]) =>
    ['a', 'b'].map((instance) => ({
      series: `a2a_inbox_${series.replace('{', `{job="inbox",instance="${instance}",`)}`,
      values,
    })),
  ),
  promql_expr_test: [
    {
      expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
      eval_time: '2h',
      exp_samples: [...new Set(firing)].map((name) => ({
        labels: `{alertname="A2AInbox${name}"}`,
        value: firing.filter((each) => each === name).length,
      })),
    },
  ],
});

async function expectPromtoolToPass(files, ...args) {
  const cwd = tempFolder();
  cpSync(`${ROOT}alerts.yml`, `${cwd}/alerts.yml`);
  for (const [name, text] of Object.entries(files)) writeFileSync(`${cwd}/${name}`, text);
  const { code, stdout, stderr } = await run(PROMTOOL, args, { cwd });
  expect([code, stdout + stderr]).toEqual([0, expect.stringContaining('SUCCESS')]);
}

withPromtool('each alert fires for its fault, and for no other', async () => {
  const tested = new Set(CASES.flatMap(([, ...firing]) => firing));
  expect(tested).toEqual(new Set(rules.map(({ alert }) => alert.replace('A2AInbox', ''))));
  const tests = stringify({ rule_files: ['alerts.yml'], tests: CASES.map(toPromtool) });
  await expectPromtoolToPass({ 'tests.yml': tests }, 'test', 'rules', 'tests.yml');
});

withPromtool("the docs' configuration is valid", async () => {
  const files = { 'prometheus.yml': snippets('docs/operations.md', 'yaml')[0], 'metrics-token': 'token' };
  await expectPromtoolToPass(files, 'check', 'config', 'prometheus.yml');
});

test('a real inbox has each series that the rules are tested with', async () => {
  const { inbox, push } = await withAgent(await quickStandIn());
  await inbox.subscribe('app', { '*': () => {} });
  await inbox.ask('live', 'Hello', { queue: true });
  const webhook = await inbox.webhooks.create('live');
  await push(status('pushed', 'working'), webhook);
  await post({ ...webhook, token: 'wrong' }, status('pushed', 'working'));
  await eventually(async () => {
    const lines = (await inbox.metrics()).replace(/^(\w+) /gm, '$1{} ').split('\n');
    const isReal = (series) => lines.some((line) => line.startsWith(`a2a_inbox_${series} `));
    expect(Object.keys(HEALTHY).filter((series) => !isReal(series))).toEqual([]);
  });
});
