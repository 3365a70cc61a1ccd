import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { useAgentNames } from '../data/agents.js';
import { shownValue, type Setting } from '../data/changes.js';
import { UnknownAgents } from './filters.js';
import { Checkbox, Field } from './forms.js';

function AgentsInput({ setting: { path, placeholder }, value }: { setting: Setting; value: string }): VNode {
  const [text, setText] = useState(value);
  return (
    <>
      <input
        name={path}
        value={text}
        placeholder={placeholder}
        autocomplete="off"
        spellcheck={false}
        onInput={({ currentTarget }) => setText(currentTarget.value)}
      />
      <UnknownAgents names={text.split(/[\s,]+/)} known={useAgentNames()} />
    </>
  );
}

export function SettingFields({ settings, record }: { settings: Setting[]; record?: object }): VNode {
  const control = (setting: Setting): VNode => {
    const { path, kind, choices, placeholder } = setting;
    const value = shownValue(record, setting);
    if (kind === 'secret') return <input name={path} type="password" autocomplete="new-password" />;
    if (setting.namesAgents) return <AgentsInput setting={setting} value={value} />;
    if (!choices)
      return (
        <input
          name={path}
          defaultValue={value}
          placeholder={placeholder}
          autocomplete="off"
          spellcheck={false}
        />
      );
    return (
      <select name={path}>
        {Object.entries(choices).map(([choice, name]) => (
          <option key={choice} value={choice} selected={choice === value}>
            {name}
          </option>
        ))}
      </select>
    );
  };
  return (
    <div class="fields">
      {settings.map((setting) =>
        setting.kind === 'flag' ? (
          <Checkbox key={setting.path} name={setting.path} isOn={shownValue(record, setting) !== ''}>
            {setting.label}
          </Checkbox>
        ) : (
          <Field
            key={setting.path}
            label={setting.label}
            hint={setting.hint}
            isWide={/url$/i.test(setting.path) || setting.kind === 'words'}
          >
            {control(setting)}
          </Field>
        ),
      )}
    </div>
  );
}

/** Settings that most people leave alone. */
export function SettingGroup({ title, children }: { title: string; children: ComponentChildren }): VNode {
  return (
    <details class="group">
      <summary>{title}</summary>
      <div class="stack">{children}</div>
    </details>
  );
}

export function HeaderFields({ stored = [] }: { stored?: string[] }): VNode {
  const hint =
    stored.length > 0
      ? 'To add or replace, one a line. The stored ones are kept.'
      : 'Optional credentials, one a line. Stored encrypted, and never shown again.';
  return (
    <>
      <Field label="Headers" hint={hint}>
        <textarea name="headers" rows={2} placeholder="Authorization: Bearer …" spellcheck={false} />
      </Field>
      {stored.map((name) => (
        <Checkbox key={name} name={`drop ${name}`}>
          Remove <code>{name}</code>
        </Checkbox>
      ))}
    </>
  );
}

export function NameField(): VNode {
  return (
    <Field label="Name" hint="Up to 64 letters, digits, dots, dashes and underscores.">
      <input name="name" required pattern="[A-Za-z0-9][\w.\-]{0,63}" autocomplete="off" spellcheck={false} />
    </Field>
  );
}

/** For a rotation. */
export function OverlapField({ label, hint }: { label: string; hint: string }): VNode {
  return (
    <Field label={label} hint={hint}>
      <select name="overlapMs">
        <option value={86_400_000}>For a day</option>
        <option value={3_600_000}>For an hour</option>
        <option value={0}>No longer</option>
      </select>
    </Field>
  );
}
