import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { WebhookCredentials, WebhookRecord } from '../../agents/types.js';
import type { WebhookKind } from '../../redis/stores/webhooks.js';
import { getPage, path, send } from '../data/api.js';
import { useResource } from '../data/hooks.js';
import { refresh } from '../data/live.js';
import { momentOf, shortId } from '../format.js';
import { pageUrl } from '../router.js';
import { Dialog, DialogButton, showDialog } from '../ui/dialogs.js';
import { Field } from '../ui/forms.js';
import { Card, Fold } from '../ui/layout.js';
import { Ago, CopyButton, LabelLinks, pairsOf } from '../ui/marks.js';
import { OverlapField } from '../ui/settings.js';
import { Empty, Loaded } from '../ui/states.js';
import { Table } from '../ui/table.js';

const DIALECTS = { 'A2A 1.0': 'pushNotificationConfig', 'A2A 0.3': 'legacyPushNotificationConfig' } as const;

function Config({ webhook, onClose }: { webhook: WebhookCredentials; onClose: () => void }): VNode {
  const [form, setForm] = useState<(typeof DIALECTS)[keyof typeof DIALECTS]>('pushNotificationConfig');
  const text = JSON.stringify(webhook[form], null, 2);
  return (
    <Dialog title="Give this config to the agent" onClose={onClose}>
      <p>Copy it now: the token is shown this once.</p>
      <div class="segments" role="group" aria-label="Protocol version">
        {Object.entries(DIALECTS).map(([name, field]) => (
          <button key={name} aria-pressed={field === form} onClick={() => setForm(field)}>
            {name}
          </button>
        ))}
      </div>
      <pre>{text}</pre>
      <div class="buttons">
        <button onClick={onClose}>Close</button>
        <CopyButton key={form} text={() => text} />
      </div>
    </Dialog>
  );
}

const show = (webhook: WebhookCredentials): void =>
  showDialog((close) => <Config webhook={webhook} onClose={close} />);

function Scope({ webhook: { agent, scope, taskId } }: { webhook: WebhookRecord }): VNode {
  if (taskId === undefined) return <>{scope === 'agent' ? 'Any task' : 'Its first task'}</>;
  return (
    <a class="id" href={pageUrl.task(agent, taskId)}>
      {shortId(taskId)}
    </a>
  );
}

function Actions({ webhook: { id, name } }: { webhook: WebhookRecord }): VNode {
  const url = path`/webhooks/${id}`;
  return (
    <div class="buttons">
      <DialogButton
        right="admin"
        label="Rotate"
        title={name ? `Rotate the token of ${name}?` : 'Rotate this webhook’s token?'}
        submit="Rotate"
        onSubmit={({ overlapMs }) =>
          send<WebhookCredentials>('POST', `${url}/rotate`, { overlapMs: Number(overlapMs) }).then(show)
        }
      >
        <OverlapField
          label="The old token stays valid"
          hint="The agent must be given the new config before then."
        />
      </DialogButton>
      <DialogButton
        right="admin"
        label="Revoke"
        title={`Revoke ${name ?? 'this webhook'}?`}
        submit="Revoke"
        isDangerous
        onSubmit={() => send('DELETE', url)}
      >
        <p>
          Every later push to <code>{id}</code> is rejected. This cannot be undone.
        </p>
      </DialogButton>
    </div>
  );
}

function Address({ webhook: { name, url, overlapUntil, labels } }: { webhook: WebhookRecord }): VNode {
  return (
    <>
      {(name ?? labels) && (
        <div class="line">
          <strong class="ellipsis">{name}</strong> <LabelLinks pairs={pairsOf(labels).slice(0, 2)} />
        </div>
      )}
      <code class="ellipsis">{url}</code>
      {overlapUntil && (
        <p class="remark warn wrapped">Its old token stays valid until {momentOf(overlapUntil)}</p>
      )}
    </>
  );
}

const STEP = 10;
const MAX_SHOWN = 1000;

/** The webhooks of some kinds, one kind after the other. */
function Webhooks({ agent, kinds, empty }: { agent: string; kinds: WebhookKind[]; empty: VNode }): VNode {
  const [limit, setLimit] = useState(STEP);
  const resource = useResource(agent, () =>
    Promise.all(
      kinds.map((kind) => getPage<WebhookRecord>(path`/agents/${agent}/webhooks`, { kind, limit })),
    ),
  );
  useEffect(refresh, [limit]);
  return (
    <Loaded from={resource}>
      {(pages) => (
        <>
          <Table
            rows={pages.flatMap(({ items }) => items)}
            keyOf={({ id }) => id}
            empty={empty}
            columns={[
              { name: 'Webhook', kind: 'main', cell: (webhook) => <Address webhook={webhook} /> },
              { name: 'Takes', cell: (webhook) => <Scope webhook={webhook} /> },
              { name: 'Made', kind: 'number', cell: ({ createdAt }) => <Ago at={createdAt} /> },
              { name: 'Actions', kind: 'actions', cell: (each) => <Actions webhook={each} /> },
            ]}
          />
          {pages.some(({ nextCursor }) => nextCursor) &&
            (limit < MAX_SHOWN ? (
              <button class="more" onClick={() => setLimit(Math.min(limit * 4, MAX_SHOWN))}>
                Show more
              </button>
            ) : (
              <Empty title="Older ones are in the API’s list" />
            ))}
        </>
      )}
    </Loaded>
  );
}

export function AgentWebhooks({ agent }: { agent: string }): VNode {
  const url = path`/agents/${agent}/webhooks`;
  const create = (
    <DialogButton
      right="admin"
      label="New webhook"
      title="Make a webhook"
      submit="Make webhook"
      onSubmit={({ scope, name }) =>
        send<WebhookCredentials>('POST', url, { scope, name: name?.trim() || undefined }).then(show)
      }
    >
      <Field label="Name" hint="Optional, to tell webhooks apart.">
        <input name="name" maxLength={200} autocomplete="off" />
      </Field>
      <Field label="It takes pushes for" hint="A message sent through the inbox gets a webhook by itself.">
        <select name="scope">
          <option value="agent">Any task of this agent</option>
          <option value="task">One task: the first that it hears of</option>
        </select>
      </Field>
    </DialogButton>
  );

  return (
    <Card title="Webhooks" actions={create}>
      <Webhooks
        agent={agent}
        kinds={['named', 'unnamed']}
        empty={<Empty title="None of your own">Make one if you call this agent yourself.</Empty>}
      />
      <Fold title="Made by the inbox, one for each task that it sends" class="footer">
        {() => <Webhooks agent={agent} kinds={['automatic']} empty={<Empty title="None" />} />}
      </Fold>
    </Card>
  );
}
