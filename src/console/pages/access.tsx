import type { ComponentChildren, VNode } from 'preact';
import type { AuditEntry, KeyRecord, Right } from '../../access/types.js';
import { getFilled, path, send } from '../data/api.js';
import { caller, can } from '../data/caller.js';
import { changesIn, readPairs, type Setting } from '../data/changes.js';
import { useResource } from '../data/hooks.js';
import { sentence, shortId, soon } from '../format.js';
import { pageUrl } from '../router.js';
import { CloseButtons, Dialog, DialogButton, showDialog } from '../ui/dialogs.js';
import { Checkbox, Field, type Fields } from '../ui/forms.js';
import { Page, Tabs } from '../ui/layout.js';
import { Ago, CopyButton, pairsOf } from '../ui/marks.js';
import { SettingFields } from '../ui/settings.js';
import { Empty, Loaded } from '../ui/states.js';
import { Pager, Table, type Column } from '../ui/table.js';
import { fieldInPageWords } from '../words.js';

const RIGHTS: Record<Right, string> = {
  read: 'see tasks, results and settings',
  send: 'start, refine and resend work',
  reply: 'answer questions',
  cancel: 'cancel work',
  admin: 'change settings, erase, and make keys',
};

const LIFE: Setting = {
  path: 'ttlMs',
  label: 'Lasts for',
  kind: 'period',
  placeholder: 'Until it is revoked',
  hint: 'Such as 8 h or 90 d.',
};

async function createKey(fields: Fields): Promise<void> {
  const rights = Object.keys(RIGHTS).filter((right) => fields[right]);
  if (rights.length === 0) throw new Error('Choose at least one thing that it can do.');
  const labels = fields.labels?.trim() ? readPairs('Labels', fields.labels) : undefined;
  const { token } = await send<{ token: string }>('POST', '/keys', {
    name: fields.name,
    can: rights,
    labels,
    ...changesIn(fields, [LIFE]),
  });
  showDialog((close) => (
    <Dialog title="The new key" onClose={close}>
      <p>Copy it now: it is shown this once.</p>
      <pre>{token}</pre>
      <CloseButtons onClose={close}>
        <CopyButton text={() => token} />
      </CloseButtons>
    </Dialog>
  ));
}

function NewKeyButton(): VNode {
  const own = pairsOf(caller.value?.labels).join(', ');
  return (
    <DialogButton
      right="admin"
      label="New key"
      class="primary"
      title="Make a key"
      submit="Make key"
      onSubmit={createKey}
    >
      <Field label="Name" hint="The audit log shows it.">
        <input name="name" required maxLength={200} autocomplete="off" />
      </Field>
      <div class="field" role="group" aria-label="It can">
        <span>It can</span>
        {Object.entries(RIGHTS).map(
          ([right, meaning]) =>
            can(right as Right) && (
              <Checkbox key={right} name={right} isOn={right === 'read'}>
                {sentence(right)} <span class="muted">· {meaning}</span>
              </Checkbox>
            ),
        )}
      </div>
      <Field
        label="Only with these labels"
        hint={own ? `One a line. It also gets ${own}.` : 'One a line. With none, it sees everything.'}
      >
        <textarea name="labels" rows={2} placeholder="customer: acme" />
      </Field>
      <SettingFields settings={[LIFE]} />
    </DialogButton>
  );
}

function limitOf({ labels, task }: KeyRecord): string {
  if (task) return `Only the task ${shortId(task.taskId)} of ${task.agent}`;
  return labels ? `Only ${pairsOf(labels).join(', ')}` : 'Not limited';
}

const KEY_COLUMNS: Column<KeyRecord>[] = [
  {
    name: 'Key',
    kind: 'main',
    cell: (key) => (
      <>
        <strong class="ellipsis">
          {key.name} {key.id === caller.value?.id && <span class="muted">(yours)</span>}
        </strong>
        <small class="ellipsis">{limitOf(key)}</small>
      </>
    ),
  },
  { name: 'Can', cell: (key) => key.can.join(', ') },
  { name: 'Expires', kind: 'number', cell: ({ expiresAt }) => (expiresAt ? soon(expiresAt) : 'never') },
  { name: 'Made', kind: 'number', cell: ({ createdAt }) => <Ago at={createdAt} /> },
  {
    name: 'Actions',
    kind: 'actions',
    cell: ({ id, name }) => (
      <DialogButton
        right="admin"
        label="Revoke"
        title={`Revoke ${name}?`}
        submit="Revoke the key"
        isDangerous
        onSubmit={() => send('DELETE', path`/keys/${id}`)}
      >
        <p>
          It stops working within five seconds{id === caller.value?.id && ', and you are signed out'}. This
          cannot be undone.
        </p>
      </DialogButton>
    ),
  },
];

const THINGS: Record<string, string> = {
  agents: 'an agent',
  webhooks: 'a webhook',
  tasks: 'a task',
  requests: 'a send',
  groups: 'a group',
  subscribers: 'a subscriber',
  deadLetters: 'dead letters',
  keys: 'a key',
  queue: 'the queues',
};

/** By a whole action, or else by its verb. */
const DEEDS: Record<string, string> = {
  reply: 'Answered a question',
  'tasks.delete': 'Erased a task',
  'tasks.deleteMany': 'Erased by label',
  'requests.delete': 'Erased a send',
  'groups.delete': 'Erased a group',
  'keys.delete': 'Revoked a key',
  'webhooks.delete': 'Revoked a webhook',
  'subscribers.secret': 'Read a subscriber’s secret',
  'subscribers.replay': 'Replayed events to a subscriber',
};
const PAST: Record<string, string> = {
  set: 'Set up',
  update: 'Changed',
  create: 'Made',
  resend: 'Resent',
  retry: 'Retried',
  hold: 'Held',
};

function deedOf(action: string): string {
  const [verb = '', kind = 'tasks'] = action.split('.').reverse();
  return DEEDS[action] ?? `${PAST[verb] ?? sentence(`${verb.replace(/e$/, '')}ed`)} ${THINGS[kind] ?? kind}`;
}

function Deed({ entry: { action, agent, taskId, target, fields, error } }: { entry: AuditEntry }): VNode {
  return (
    <>
      <div class="line">
        <span class="deed" title={action}>
          {deedOf(action)}
        </span>
        <span class="muted ellipsis">{[agent, target].filter(Boolean).join(' · ')}</span>
        {agent && taskId && (
          <a class="id" href={can('read') ? pageUrl.task(agent, taskId) : undefined}>
            {shortId(taskId)}
          </a>
        )}
      </div>
      {fields?.length ? (
        <small class="wrapped">{sentence(fields.map(fieldInPageWords).join(', '))}</small>
      ) : null}
      {error && <p class="remark bad">It ended with an error: {error.replaceAll('_', ' ')}</p>}
    </>
  );
}

const AUDIT_COLUMNS: Column<AuditEntry>[] = [
  { name: 'What', kind: 'main', cell: (entry) => <Deed entry={entry} /> },
  { name: 'Who', cell: ({ by, keyId }) => <span title={keyId}>{keyId ? `Key: ${by}` : sentence(by)}</span> },
  { name: 'Done', kind: 'number', cell: ({ at }) => <Ago at={at} /> },
];

interface ListProps<Row> {
  list: 'keys' | 'audit';
  query: URLSearchParams;
  columns: Column<Row>[];
  keyOf: (row: Row) => string;
  empty: VNode;
  actions?: ComponentChildren;
}

function AccessList<Row>({ list, query, actions, ...table }: ListProps<Row>): VNode {
  const cursor = query.get('cursor');
  const resource = useResource(query.toString(), () => getFilled<Row>(`/${list}`, { cursor, limit: 50 }));
  const tabs = [
    { name: 'Keys', href: pageUrl.keys(), isCurrent: list === 'keys' },
    { name: 'Audit log', href: pageUrl.audit(), isCurrent: list === 'audit' },
  ];
  return (
    <Page
      title={list === 'keys' ? 'Keys' : 'Audit log'}
      actions={
        <>
          {actions}
          {!caller.value?.labels && <Tabs label="Access" tabs={tabs} />}
        </>
      }
    >
      <div class="card">
        <Loaded from={resource}>
          {({ items, nextCursor }) => (
            <>
              <Table rows={items} {...table} />
              <Pager cursor={cursor} next={nextCursor} href={(cursor) => pageUrl[list]({ cursor })} />
            </>
          )}
        </Loaded>
      </div>
    </Page>
  );
}

export function KeysPage({ query }: { query: URLSearchParams }): VNode {
  const empty = (
    <Empty title="No keys yet">Give each person and program a key that can do only its job.</Empty>
  );
  return (
    <AccessList
      list="keys"
      query={query}
      columns={KEY_COLUMNS}
      keyOf={({ id }) => id}
      empty={empty}
      actions={<NewKeyButton />}
    />
  );
}

export function AuditPage({ query }: { query: URLSearchParams }): VNode {
  const empty = <Empty title="Nothing yet">Changes, answers, cancels and erasures are listed here.</Empty>;
  return (
    <AccessList
      list="audit"
      query={query}
      columns={AUDIT_COLUMNS}
      keyOf={(entry) => JSON.stringify(entry)}
      empty={empty}
    />
  );
}
