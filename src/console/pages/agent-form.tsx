import type { VNode } from 'preact';
import type { AgentRecord } from '../../agents/types.js';
import type { AgentConfig } from '../../config/agent.js';
import { getAll, path, send } from '../data/api.js';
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

/** Headers that are left out stay as they are, unless the form asks to remove them. */
async function change({ name, headerNames }: AgentRecord, fields: Fields): Promise<void> {
  const { url = null, headers } = configOf(fields);
  const dropped = Object.fromEntries((fields.dropHeaders ? headerNames : []).map((header) => [header, null]));
  await send('PATCH', path`/agents/${name}`, { url, headers: { ...dropped, ...headers } });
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

export function EditAgentButton({ agent }: { agent: AgentRecord }): VNode {
  const { name, url, headerNames } = agent;
  return (
    <DialogButton
      label="Edit"
      title={`Edit ${name}`}
      submit="Save"
      onSubmit={(fields) => change(agent, fields)}
    >
      <ConnectionFields url={url} />
      {headerNames.length > 0 && (
        <div class="notice stack">
          Stored headers cannot be read back. Those that you leave out are kept: {headerNames.join(', ')}.
          <label>
            <input type="checkbox" name="dropHeaders" /> Remove those that I leave out
          </label>
        </div>
      )}
    </DialogButton>
  );
}
