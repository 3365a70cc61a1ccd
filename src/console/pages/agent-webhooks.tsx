import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { WebhookCredentials, WebhookRecord } from '../../agents/types.js';
import type { Page as List } from '../../support/paging.js';
import { get, path, send } from '../data/api.js';
import { useResource } from '../data/hooks.js';
import { shortId } from '../format.js';
import { pageUrl } from '../router.js';
import { Dialog, DialogButton, Field } from '../ui/forms.js';
import { Card } from '../ui/layout.js';
import { Ago, CopyButton } from '../ui/marks.js';
import { Empty, Loaded } from '../ui/states.js';
import { Pager, Table } from '../ui/table.js';

const DIALECTS = { 'A2A 1.0': 'pushNotificationConfig', 'A2A 0.3': 'legacyPushNotificationConfig' } as const;

type Show = (credentials: WebhookCredentials) => void;

function Config({ webhook, onClose }: { webhook: WebhookCredentials; onClose: () => void }): VNode {
  const [form, setForm] = useState<(typeof DIALECTS)[keyof typeof DIALECTS]>('pushNotificationConfig');
  const text = useRef<HTMLPreElement>(null);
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
      <pre ref={text}>{JSON.stringify(webhook[form], null, 2)}</pre>
      <div class="buttons">
        <button onClick={onClose}>Close</button>
        <CopyButton key={form} source={() => text.current} />
      </div>
    </Dialog>
  );
}

function Scope({ webhook: { agent, scope, taskId } }: { webhook: WebhookRecord }): VNode {
  if (taskId === undefined) return <>{scope === 'agent' ? 'Any task' : 'Its first task'}</>;
  return (
    <a class="id" href={pageUrl.task(agent, taskId)}>
      {shortId(taskId)}
    </a>
  );
}

function Actions({ webhook: { id }, show }: { webhook: WebhookRecord; show: Show }): VNode {
  const url = path`/webhooks/${id}`;
  return (
    <div class="buttons">
      <DialogButton
        label="Rotate"
        title="Rotate this webhook’s token?"
        submit="Rotate"
        onSubmit={({ overlapMs }) =>
          send<WebhookCredentials>('POST', `${url}/rotate`, { overlapMs: Number(overlapMs) }).then(show)
        }
      >
        <Field label="The old token stays valid" hint="The agent must be given the new config before then.">
          <select name="overlapMs">
            <option value={86_400_000}>For a day</option>
            <option value={3_600_000}>For an hour</option>
            <option value={0}>No longer</option>
          </select>
        </Field>
      </DialogButton>
      <DialogButton
        label="Revoke"
        title="Revoke this webhook?"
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

export function AgentWebhooks({ agent, cursor }: { agent: string; cursor: string | null }): VNode {
  const url = path`/agents/${agent}/webhooks`;
  const resource = useResource(`${cursor}`, () => get<List<WebhookRecord>>(url, { cursor, limit: 10 }));
  const [fresh, show] = useState<WebhookCredentials>();
  const create = (
    <DialogButton
      label="New webhook"
      title="Make a webhook"
      submit="Make webhook"
      onSubmit={({ scope }) => send<WebhookCredentials>('POST', url, { scope }).then(show)}
    >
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
      <Loaded from={resource}>
        {({ items, nextCursor }) => (
          <>
            <Table
              rows={items}
              keyOf={({ id }) => id}
              empty={<Empty title="No webhooks">Make one if you call this agent yourself.</Empty>}
              columns={[
                { name: 'URL', kind: 'main', cell: ({ url }) => <code class="ellipsis">{url}</code> },
                { name: 'Takes', cell: (webhook) => <Scope webhook={webhook} /> },
                { name: 'Made', kind: 'number', cell: ({ createdAt }) => <Ago at={createdAt} /> },
                { name: 'Actions', kind: 'actions', cell: (each) => <Actions webhook={each} show={show} /> },
              ]}
            />
            <Pager cursor={cursor} next={nextCursor} href={(cursor) => pageUrl.agent(agent, { cursor })} />
          </>
        )}
      </Loaded>
      {fresh && <Config webhook={fresh} onClose={() => show(undefined)} />}
    </Card>
  );
}
