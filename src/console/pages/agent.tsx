import type { VNode } from 'preact';
import type { AgentRecord } from '../../agents/types.js';
import type { Page as List } from '../../support/paging.js';
import type { NotificationRecord } from '../../tasks/records.js';
import { get, path } from '../data/api.js';
import { useResource } from '../data/hooks.js';
import { ago, count, duration, momentOf, plural, sum } from '../format.js';
import { pageUrl } from '../router.js';
import { Card, Facts, Page, Some, Stat } from '../ui/layout.js';
import { Ago } from '../ui/marks.js';
import { Empty, Loaded } from '../ui/states.js';
import { EditAgentButton } from './agent-form.js';
import { AgentWebhooks } from './agent-webhooks.js';
import { polledShare } from './agents.js';
import { MessageButton } from './message-button.js';

function Counts({ agent: { name, stats } }: { agent: AgentRecord }): VNode {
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

function Rejections({ agent: { name, stats } }: { agent: AgentRecord }): VNode {
  const total = stats.pushes.rejected;
  // The search reads the whole log, so it is repeated only when there is more to find.
  const resource = useResource<{ total: number; items: NotificationRecord[] }>(name, async (last) => {
    if (last?.total === total) return last;
    const query = { agent: name, verdict: 'rejected', limit: 200 };
    return { total, items: (await get<List<NotificationRecord>>('/notifications', query)).items };
  });
  return (
    <Card title="Reasons for rejection" note="among recent pushes">
      <Loaded from={resource}>
        {({ items }) =>
          items.length === 0 ? (
            <Empty title="No recent push was rejected" />
          ) : (
            <ul class="rows">
              <Some of={[...Map.groupBy(items, ({ reason }) => reason)]} step={5}>
                {([reason, pushes]) => (
                  <li key={reason}>
                    <div>
                      <bdi>{reason}</bdi>
                      <small>
                        Last <Ago at={(pushes[0] as NotificationRecord).at} />
                      </small>
                    </div>
                    <span class="muted">{count(pushes.length)}×</span>
                  </li>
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
  const { url, headerNames, jwt, pollAfterMs, deadlineMs, inputDeadlineMs } = agent;
  return (
    <Card title="Settings" actions={<EditAgentButton agent={agent} />}>
      <Facts
        facts={{
          URL: url ? <code>{url}</code> : 'None: the inbox only listens',
          Headers: headerNames.join(', ') || 'None',
          Verified: jwt ? `By JWT, with keys from ${jwt.jwksUrl}` : 'By the webhook’s token',
          Polled: url && pollAfterMs && `After ${duration(pollAfterMs)} of silence`,
          Deadline: deadlineMs && `${duration(deadlineMs)} for a turn`,
          Questions: inputDeadlineMs && `Overdue after ${duration(inputDeadlineMs)}`,
        }}
      />
    </Card>
  );
}

export function AgentPage({ name, query }: { name: string; query: URLSearchParams }): VNode {
  const resource = useResource(name, () => get<AgentRecord>(path`/agents/${name}`));
  const actions = resource.data && (
    <>
      <a class="button" href={pageUrl.tasks({ agent: name })}>
        View tasks
      </a>
      {resource.data.url && (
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
            <Counts agent={agent} />
            <div class="columns halves even">
              <Settings agent={agent} />
              <Rejections agent={agent} />
            </div>
            <AgentWebhooks agent={name} cursor={query.get('cursor')} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
