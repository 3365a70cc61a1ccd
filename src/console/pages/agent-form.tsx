import type { VNode } from 'preact';
import type { AgentRecord } from '../../agents/types.js';
import type { AgentConfig } from '../../config/agent.js';
import { get, getAll, path, send } from '../data/api.js';
import { navigate, pageUrl } from '../router.js';
import { DialogButton, Field, type Fields } from '../ui/forms.js';

function readHeaders(text = ''): Record<string, string> {
  const lines = text.split('\n').filter((line) => line.trim());
  return Object.fromEntries(
    lines.map((line, index) => {
      const colon = line.indexOf(':');
      // The line may be a bare secret, so it is not quoted.
      if (colon < 1) throw new Error(`Headers: line ${index + 1} must have the form "Name: value".`);
      return [line.slice(0, colon).trim(), line.slice(colon + 1).trim()];
    }),
  );
}

const configOf = ({ url, headers }: Fields): AgentConfig => ({
  url: url?.trim() || undefined,
  headers: readHeaders(headers),
});

async function add(fields: Fields): Promise<void> {
  const name = fields.name ?? '';
  // The same call would replace an agent of this name.
  if ((await getAll<AgentRecord>('/agents')).some((agent) => agent.name === name))
    throw new Error(`There is already an agent "${name}". To change it, use its page.`);
  await send('PUT', path`/agents/${name}`, configOf(fields));
  navigate(pageUrl.agent(name));
}

/** A save replaces the whole configuration, so what the form does not show is carried over. Headers cannot be. */
async function change(name: string, fields: Fields): Promise<void> {
  const url = path`/agents/${name}`;
  const current = await get<AgentRecord>(url);
  const {
    name: _name,
    stats: _stats,
    createdAt: _created,
    updatedAt: _updated,
    headerNames,
    ...kept
  } = current;
  const config = configOf(fields);
  const given = Object.keys(config.headers ?? {}).map((header) => header.toLowerCase());
  const lost = headerNames.filter((header) => !given.includes(header.toLowerCase()));
  if (lost.length > 0 && !fields.dropHeaders)
    throw new Error(`Saving would remove ${lost.join(', ')}. Enter each again, or choose to remove them.`);
  await send('PUT', url, { ...kept, ...config });
}

function ConnectionFields({ url }: { url?: string }): VNode {
  return (
    <>
      <Field
        label="URL"
        hint="Optional. Without one the inbox only listens: it cannot send, confirm or poll."
      >
        <input name="url" type="url" defaultValue={url} placeholder="https://agent.example.com" />
      </Field>
      <Field
        label="Headers"
        hint="Optional credentials, one a line. Stored encrypted, and never shown again."
      >
        <textarea name="headers" rows={2} placeholder="Authorization: Bearer …" spellcheck={false} />
      </Field>
    </>
  );
}

export function AddAgentButton(): VNode {
  return (
    <DialogButton label="Add agent" class="primary" title="Add an agent" submit="Add" onSubmit={add}>
      <Field label="Name" hint="Up to 64 letters, digits, dots, dashes and underscores.">
        <input
          name="name"
          required
          pattern="[A-Za-z0-9][\w.\-]{0,63}"
          autocomplete="off"
          spellcheck={false}
        />
      </Field>
      <ConnectionFields />
    </DialogButton>
  );
}

export function EditAgentButton({ agent: { name, url, headerNames } }: { agent: AgentRecord }): VNode {
  return (
    <DialogButton
      label="Edit"
      title={`Edit ${name}`}
      submit="Save"
      onSubmit={(fields) => change(name, fields)}
    >
      <ConnectionFields url={url} />
      {headerNames.length > 0 && (
        <div class="notice warn stack">
          Stored headers cannot be read back. To keep {headerNames.join(', ')}, enter each again.
          <label>
            <input type="checkbox" name="dropHeaders" /> Remove those that I leave out
          </label>
        </div>
      )}
    </DialogButton>
  );
}
