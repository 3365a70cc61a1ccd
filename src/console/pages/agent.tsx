import type { VNode } from 'preact';
import type { AgentRecord, WebhookRecord } from '../../agents/types.js';
import type { Counts } from '../../queries/types.js';
import type { NotificationRecord } from '../../tasks/records.js';
import { get, getAll, getPage, path } from '../data/api.js';
import { useResource } from '../data/hooks.js';
import { addressOfAgent } from '../data/task-story.js';
import { ago, count, momentOf, period, plural, sentence, shortId, sum } from '../format.js';
import { pageUrl } from '../router.js';
import { Card, Facts, Page, Some, Stat } from '../ui/layout.js';
import { Ago } from '../ui/marks.js';
import { Empty, Loaded } from '../ui/states.js';
import { inPageWords } from '../words.js';
import { CheckButton, RemoveAgentButton } from './agent-actions.js';
import { EditAgentButton } from './agent-form.js';
import { AgentWebhooks } from './agent-webhooks.js';
import { polledShare } from './agents.js';
import { MessageButton } from './message-button.js';
import { QueueNotices } from './send-queue.js';

function Work({ agent: { name, queue } }: { agent: AgentRecord }): VNode | null {
  const { data } = useResource(name, () => get<Counts>('/counts', { agent: name }));
  if (!data) return null;
  const { tasks, requests } = data;
  const [waiting, unfetched] = [
    tasks['input-required'] + tasks['auth-required'],
    tasks.unreachable + tasks.blocked,
  ];
  const state = tasks.unreachable > 0 ? 'unreachable' : tasks.blocked > 0 ? 'blocked' : 'open';
  return (
    <>
      <QueueNotices queues={[{ agent: name, queued: requests.queued, queue }]} />
      <div class="stats">
        <Stat
          name="Open tasks"
          value={count(tasks.open)}
          hint={unfetched > 0 ? `${count(unfetched)} cannot be fetched` : 'Not yet ended'}
          href={pageUrl.tasks({ agent: name, state })}
          tone={unfetched > 0 && 'warn'}
        />
        <Stat
          name="Waiting for input"
          value={count(waiting)}
          hint="An answer, or authorization"
          href={pageUrl.questions({ agent: name })}
          tone={waiting > 0 && 'warn'}
        />
        <Stat
          name="Queued sends"
          value={count(requests.queued)}
          hint={`And ${count(requests.pending)} on their way`}
          href={pageUrl.sends({ agent: name, status: 'queued' })}
        />
        <Stat
          name="Failed sends"
          value={count(requests.failed)}
          hint={`And ${count(requests.unknown)} of unknown outcome`}
          href={pageUrl.sends({ agent: name, status: requests.unknown > 0 ? 'unknown' : 'failed' })}
          tone={requests.failed > 0 && 'warn'}
        />
      </div>
    </>
  );
}

function Pushes({ agent: { name, stats } }: { agent: AgentRecord }): VNode {
  const { lastPushAt, pushes, endings } = stats;
  return (
    <div class="stats">
      <Stat
        name="Last push"
        value={lastPushAt ? ago(lastPushAt) : 'never'}
        hint={lastPushAt ? momentOf(lastPushAt) : 'None has been accepted'}
      />
      <Stat
        name="Pushes"
        value={count(sum(Object.values(pushes)))}
        hint={`${count(pushes.applied)} applied, ${count(pushes.duplicate)} duplicate`}
        href={pageUrl.tasks({ agent: name })}
      />
      <Stat
        name="Rejected"
        value={count(pushes.rejected)}
        hint={`And ${count(pushes.quarantined)} quarantined`}
        tone={pushes.rejected > 0 && 'bad'}
      />
      <Stat
        name="Endings found by polling"
        value={polledShare(stats)}
        hint={`${count(endings.poll)} of ${plural(sum(Object.values(endings)), 'ending')}`}
        tone={endings.poll > endings.push && 'warn'}
      />
    </div>
  );
}

function Refusal({
  agent,
  pushes,
  name,
}: {
  agent: string;
  pushes: NotificationRecord[];
  name?: string;
}): VNode {
  const { at, reason, verdict, taskId, webhookId } = pushes[0] as NotificationRecord;
  return (
    <li>
      <div>
        <bdi>
          {sentence(verdict)}: {inPageWords(reason ?? '')}
        </bdi>
        <small>
          <Ago at={at} />
          {taskId !== undefined && (
            <>
              {' for '}
              <a class="id" href={pageUrl.task(agent, taskId)}>
                {shortId(taskId)}
              </a>
            </>
          )}
          {webhookId && <> at {name ? <bdi>“{name}”</bdi> : <code>{shortId(webhookId)}</code>}</>}
        </small>
      </div>
      <span class="muted">{count(pushes.length)}×</span>
    </li>
  );
}

function Refusals({ agent: { name, stats } }: { agent: AgentRecord }): VNode {
  const verdicts = (['rejected', 'quarantined', 'error'] as const).filter(
    (verdict) => stats.pushes[verdict] > 0,
  );
  const total = sum(verdicts.map((verdict) => stats.pushes[verdict]));
  // The search reads the whole log, so it is repeated only when there is more to find.
  const resource = useResource<{ total: number; items: NotificationRecord[]; named: WebhookRecord[] }>(
    name,
    async (last) => {
      if (last?.total === total) return last;
      const pages = await Promise.all(
        verdicts.map((verdict) =>
          getPage<NotificationRecord>('/notifications', { agent: name, verdict, limit: 200 }),
        ),
      );
      const named =
        total > 0 ? await getAll<WebhookRecord>(path`/agents/${name}/webhooks`, { kind: 'named' }) : [];
      return {
        total,
        named,
        items: pages.flatMap(({ items }) => items).sort((a, b) => b.at.localeCompare(a.at)),
      };
    },
  );
  const whyNone =
    total > 0 ? 'None is recent enough to have its reason kept' : 'None was rejected or quarantined';
  return (
    <Card title="Pushes that were not taken" note="among recent ones">
      <Loaded from={resource}>
        {({ items, named }) =>
          items.length === 0 ? (
            <Empty title={whyNone} />
          ) : (
            <ul class="rows">
              <Some
                of={[...Map.groupBy(items, ({ reason, webhookId }) => `${webhookId} ${reason}`)]}
                step={5}
              >
                {([key, pushes]) => (
                  <Refusal
                    key={key}
                    agent={name}
                    pushes={pushes}
                    name={named.find(({ id }) => id === pushes[0]?.webhookId)?.name}
                  />
                )}
              </Some>
            </ul>
          )
        }
      </Loaded>
    </Card>
  );
}

function Settings({ agent }: { agent: AgentRecord }): VNode {
  const { url, endpoint, headerNames, oauth2, jwt } = agent;
  const { updates = 'auto', pollAfterMs, deadlineMs, inputDeadlineMs } = agent;
  const limits = Object.entries({
    'open tasks': agent.maxOpenTasks,
    'sends a second': agent.maxSendsPerSecond,
    'polls a second': agent.maxPollsPerSecond,
    'replies in a task': agent.maxTurns,
  }).flatMap(([what, most]) => (most === undefined ? [] : `${count(most)} ${what}`));
  return (
    <Card title="Settings" actions={<EditAgentButton agent={agent} />}>
      <Facts
        facts={{
          URL: url ? <code>{url}</code> : !endpoint && 'None: the inbox only listens',
          Endpoint: endpoint && (
            <code>{[endpoint.url, endpoint.binding, endpoint.version].filter(Boolean).join(' · ')}</code>
          ),
          Headers: headerNames.join(', ') || 'None',
          OAuth: oauth2 && `As ${oauth2.clientId}, at ${oauth2.tokenUrl}`,
          Verified: jwt ? `By JWT, with keys from ${jwt.jwksUrl}` : 'By the webhook’s token',
          Followed: updates !== 'auto' && `By ${updates}`,
          Polled: pollAfterMs && `After ${period(pollAfterMs)} of silence`,
          Deadline: deadlineMs && `${period(deadlineMs)} for a turn`,
          Questions: inputDeadlineMs && `Overdue after ${period(inputDeadlineMs)}`,
          Limits: limits.join(', '),
        }}
      />
    </Card>
  );
}

export function AgentPage({ name }: { name: string }): VNode {
  const resource = useResource(name, () => get<AgentRecord>(path`/agents/${name}`));
  const actions = resource.data && (
    <>
      <a class="button" href={pageUrl.tasks({ agent: name })}>
        View tasks
      </a>
      <RemoveAgentButton name={name} />
      {addressOfAgent(resource.data) && <CheckButton name={name} />}
      {addressOfAgent(resource.data) && (
        <MessageButton
          label="Send test message"
          class="primary"
          title={`Send a message to ${name}`}
          hint="This starts a real task."
          url={path`/agents/${name}/messages`}
        />
      )}
    </>
  );
  return (
    <Page title={name} trail={[['Agents', pageUrl.agents()]]} actions={actions}>
      <Loaded from={resource}>
        {(agent) => (
          <>
            <Work agent={agent} />
            <Pushes agent={agent} />
            <div class="columns halves even">
              <Settings agent={agent} />
              <Refusals agent={agent} />
            </div>
            <AgentWebhooks agent={name} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
