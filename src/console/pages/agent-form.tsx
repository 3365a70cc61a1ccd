import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { AgentRecord } from '../../agents/types.js';
import { getAll, path, send } from '../data/api.js';
import { changesIn, headerChanges, type Setting } from '../data/changes.js';
import { navigate, pageUrl } from '../router.js';
import { DialogButton, FormDialog, Opener } from '../ui/dialogs.js';
import { type Fields } from '../ui/forms.js';
import { HeaderFields, NameField, SettingFields, SettingGroup } from '../ui/settings.js';

const URL_SETTING: Setting = {
  path: 'url',
  label: 'URL',
  hint: 'Optional. Without one the inbox only listens: it cannot send, confirm or poll.',
  placeholder: 'https://agent.example.com',
};

const GROUPS: Record<string, Setting[]> = {
  'Following and deadlines': [
    {
      path: 'updates',
      label: 'Follow tasks by',
      choices: { '': 'Whatever works', push: 'Push', stream: 'Stream', poll: 'Polling' },
    },
    { path: 'pollAfterMs', label: 'Poll after a silence of', kind: 'period', placeholder: 'Automatic' },
    { path: 'deadlineMs', label: 'Deadline for a turn', kind: 'period', placeholder: 'None' },
    { path: 'inputDeadlineMs', label: 'Deadline for an answer', kind: 'period', placeholder: 'None' },
    {
      path: 'pushTo',
      label: 'Push to',
      placeholder: 'A new webhook each time',
      hint: 'The id of a webhook for any task.',
    },
  ],
  Limits: [
    {
      path: 'maxOpenTasks',
      label: 'Open tasks',
      kind: 'number',
      placeholder: 'Any',
      hint: 'For queued sends.',
    },
    {
      path: 'maxSendsPerSecond',
      label: 'Sends a second',
      kind: 'number',
      placeholder: 'Any',
      hint: 'For queued sends.',
    },
    {
      path: 'maxPollsPerSecond',
      label: 'Polls a second',
      kind: 'number',
      placeholder: '100',
      hint: 'If set, it limits confirmations too.',
    },
    { path: 'maxTurns', label: 'Replies in a task', kind: 'number', placeholder: 'Any' },
  ],
  'A fixed endpoint': [
    { path: 'endpoint.url', label: 'Endpoint', hint: 'Calls go here, whatever the card says.' },
    { path: 'endpoint.binding', label: 'Binding', choices: { '': 'JSON-RPC', 'HTTP+JSON': 'HTTP+JSON' } },
    {
      path: 'endpoint.version',
      label: 'A2A version',
      choices: { '': 'Try 1.0, then 0.3', '1.0': '1.0', '0.3': '0.3' },
    },
    { path: 'endpoint.tenant', label: 'Tenant' },
  ],
  Extensions: [
    { path: 'extensions', label: 'Extension URIs', kind: 'words', hint: 'Every call names them.' },
  ],
  Files: [
    {
      path: 'fileOrigins',
      label: 'File origins',
      kind: 'words',
      hint: 'Linked files are copied from these.',
    },
  ],
  'OAuth 2.0': [
    { path: 'oauth2.tokenUrl', label: 'Token URL' },
    { path: 'oauth2.clientId', label: 'Client id' },
    {
      path: 'oauth2.clientSecret',
      label: 'Client secret',
      kind: 'secret',
      hint: 'Blank keeps a stored one.',
    },
    { path: 'oauth2.scopes', label: 'Scopes', kind: 'words' },
    { path: 'oauth2.audience', label: 'Token audience' },
  ],
  'Signed pushes (JWT)': [
    { path: 'jwt.jwksUrl', label: 'JWKS URL' },
    { path: 'jwt.issuer', label: 'Issuer' },
    { path: 'jwt.audience', label: 'Audience' },
    { path: 'jwt.withoutToken', label: 'Accept a JWT alone, even with no audience', kind: 'flag' },
  ],
};

function changesOf(fields: Fields, before?: AgentRecord): object {
  const changes = changesIn(fields, [URL_SETTING, ...Object.values(GROUPS).flat()], before);
  // A group goes with its address.
  for (const [name, address] of Object.entries({ endpoint: 'url', oauth2: 'tokenUrl', jwt: 'jwksUrl' }))
    if ((changes[name] as Record<string, unknown> | undefined)?.[address] === null) changes[name] = null;
  return { ...changes, headers: headerChanges(fields, before?.headerNames) };
}

async function add(fields: Fields, isOpen: () => boolean): Promise<void> {
  const name = fields.name ?? '';
  // The same call would replace an agent of this name.
  if ((await getAll<AgentRecord>('/agents')).some((agent) => agent.name === name))
    throw new Error(`There is already an agent "${name}". To change it, use its page.`);
  await send('PUT', path`/agents/${name}`, changesOf(fields));
  if (isOpen()) navigate(pageUrl.agent(name));
}

function AgentFields({ agent }: { agent?: AgentRecord }): VNode {
  return (
    <>
      <SettingFields settings={[URL_SETTING]} record={agent} />
      <HeaderFields stored={agent?.headerNames} />
      <div>
        {Object.entries(GROUPS).map(([title, settings]) => (
          <SettingGroup key={title} title={title}>
            <SettingFields settings={settings} record={agent} />
          </SettingGroup>
        ))}
      </div>
    </>
  );
}

export function AddAgentButton(): VNode {
  return (
    <DialogButton
      right="admin"
      label="Add agent"
      class="primary"
      title="Add an agent"
      submit="Add"
      onSubmit={add}
    >
      <NameField />
      <AgentFields />
    </DialogButton>
  );
}

function EditDialog({ agent, onClose }: { agent: AgentRecord; onClose: () => void }): VNode {
  // What the form began with, whatever changes meanwhile.
  const [before] = useState(agent);
  const save = (fields: Fields): Promise<unknown> =>
    send('PATCH', path`/agents/${agent.name}`, changesOf(fields, before));
  return (
    <FormDialog title={`Edit ${agent.name}`} submit="Save" onSubmit={save} onClose={onClose}>
      <AgentFields agent={before} />
    </FormDialog>
  );
}

export function EditAgentButton({ agent }: { agent: AgentRecord }): VNode {
  return (
    <Opener right="admin" label="Edit">
      {(close) => <EditDialog agent={agent} onClose={close} />}
    </Opener>
  );
}
