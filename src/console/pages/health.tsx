import type { VNode } from 'preact';
import type { Counts, Overview } from '../../queries/types.js';
import { hasCode } from '../data/api.js';
import { bytes, count, duration, plural } from '../format.js';
import { Card } from '../ui/layout.js';
import { Badge, type Tone } from '../ui/marks.js';

const SLOW_QUEUE_MS = 10_000;
/** From here on, large pushes are refused. */
const FULL_SHARE = 0.75;

type Finding = [tone: Tone, status: string, detail: string];

function role({ processes }: Overview, name: string, without: string): Finding {
  const running = processes.filter(({ roles }) => roles.includes(name)).length;
  return running > 0
    ? ['good', 'Running', plural(running, 'process', 'processes')]
    : ['bad', 'None', without];
}

function loops({ processes }: Overview): Finding {
  const failing = processes.flatMap((each) =>
    each.loops.flatMap(({ name, error }) => (error ? `${name}: ${error}` : [])),
  );
  return failing.length > 0
    ? ['warn', 'Failing', [...new Set(failing)].join('. ')]
    : ['good', 'Fine', 'No background work is failing'];
}

function queue({ queue: { jobs, oldestAgeMs } }: Overview): Finding {
  if (jobs === 0) return ['good', 'Clear', 'Nothing waits to be applied'];
  const detail = `${plural(jobs, 'job')} waiting, for up to ${duration(oldestAgeMs)}`;
  return oldestAgeMs > SLOW_QUEUE_MS ? ['warn', 'Behind', detail] : ['good', 'Moving', detail];
}

function redis({ redis: { usedBytes, maxBytes, risks } }: Overview): Finding {
  const limit = maxBytes ? ` of ${bytes(maxBytes)}` : '';
  const use = usedBytes > 0 ? `${bytes(usedBytes)}${limit} in use` : 'Its memory use is not known';
  if (maxBytes && usedBytes > maxBytes * FULL_SHARE)
    return ['bad', 'Nearly full', [use, ...risks].join('. ')];
  return risks.length > 0 ? ['warn', 'At risk', `${use}. ${risks.join(' ')}`] : ['good', 'Connected', use];
}

function storage({ storage: { liveBytes, packedBytes, archivedBytes, warnings } }: Overview): Finding {
  const sizes = `${bytes(liveBytes)} live, ${bytes(packedBytes)} packed, ${bytes(archivedBytes)} archived`;
  return warnings.length > 0
    ? ['warn', 'Needs a look', [sizes, ...warnings].join('. ')]
    : ['good', 'Fine', sizes];
}

function requests({ requests: { queued, pending, unknown } }: Counts): Finding {
  const detail = `${count(queued)} queued, ${count(pending)} on their way, ${count(unknown)} of unknown outcome`;
  if (unknown > 0) return ['warn', 'In doubt', detail];
  return queued + pending > 0
    ? ['busy', 'Waiting', detail]
    : ['good', 'Clear', 'No message waits to be sent'];
}

/** With an `error`, the overview is an old one, and vouches for nothing. */
export function Health({
  overview,
  counts,
  error,
}: {
  overview: Overview;
  counts: Counts;
  error?: Error;
}): VNode {
  const known = (finding: Finding): Finding => (error ? ['plain', 'Unknown', 'No recent answer'] : finding);
  const findings: Record<string, Finding> = {
    Ingest: known(role(overview, 'ingest', 'No process with this role takes pushes')),
    Workers: known(role(overview, 'worker', 'Pushes wait until a worker runs')),
    Loops: known(loops(overview)),
    Queue: known(queue(overview)),
    Sends: known(requests(counts)),
    Storage: known(storage(overview)),
    Redis: hasCode(error, 'redis_unavailable')
      ? ['bad', 'Unreachable', 'Pushes are refused until it is back']
      : known(redis(overview)),
  };
  return (
    <Card title="Health">
      <ul class="rows">
        {Object.entries(findings).map(([name, [tone, status, detail]]) => (
          <li key={name}>
            <div>
              <strong>{name}</strong>
              <small>{detail}</small>
            </div>
            <Badge tone={tone}>{status}</Badge>
          </li>
        ))}
      </ul>
    </Card>
  );
}
