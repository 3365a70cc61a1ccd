import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { SubscriberRecord } from '../../subscribers/types.js';
import { getAll, path, send } from '../data/api.js';
import { changesIn, headerChanges, labelChanges, type Setting } from '../data/changes.js';
import { navigate, pageUrl } from '../router.js';
import { DialogButton, FormDialog, Opener } from '../ui/dialogs.js';
import { Checkbox, Field, type Fields } from '../ui/forms.js';
import { pairsOf } from '../ui/marks.js';
import { HeaderFields, NameField, SettingFields, SettingGroup } from '../ui/settings.js';

const MAIN: Setting[] = [
  {
    path: 'url',
    label: 'URL',
    hint: 'Each event is posted here, signed.',
    placeholder: 'https://app.example.com/events',
  },
  {
    path: 'events',
    label: 'Events',
    kind: 'words',
    placeholder: 'All',
    hint: 'Such as task.completed or artifact.*, with spaces between.',
  },
];
const AGENTS: Setting = {
  path: 'agents',
  label: 'Only these agents',
  kind: 'words',
  placeholder: 'All',
  namesAgents: true,
};
const RETRY: Setting[] = [
  { path: 'retry.attempts', label: 'Tries in all', kind: 'number', placeholder: '100' },
  { path: 'retry.delayMs', label: 'First pause', kind: 'period', placeholder: '1 s' },
];

function changesOf(fields: Fields, before?: SubscriberRecord): object {
  return {
    ...changesIn(fields, [...MAIN, AGENTS, ...RETRY], before),
    labels: labelChanges(fields.labels, before?.labels),
    headers: headerChanges(fields, before?.headerNames),
  };
}

function SubscriberFields({ subscriber }: { subscriber?: SubscriberRecord }): VNode {
  return (
    <>
      <SettingFields settings={MAIN} record={subscriber} />
      {!subscriber && <Checkbox name="fromStart">Also give it all past events</Checkbox>}
      <HeaderFields stored={subscriber?.headerNames} />
      <div>
        <SettingGroup title="Filters">
          <SettingFields settings={[AGENTS]} record={subscriber} />
          <Field label="Only with these labels" hint="One a line.">
            <textarea
              name="labels"
              rows={2}
              placeholder="customer: acme"
              defaultValue={pairsOf(subscriber?.labels).join('\n')}
            />
          </Field>
        </SettingGroup>
        <SettingGroup title="Retries">
          <SettingFields settings={RETRY} record={subscriber} />
        </SettingGroup>
      </div>
    </>
  );
}

async function add(fields: Fields, isOpen: () => boolean): Promise<void> {
  const name = fields.name ?? '';
  // The same call would replace a subscriber of this name.
  if ((await getAll<SubscriberRecord>('/subscribers')).some((subscriber) => subscriber.name === name))
    throw new Error(`There is already a subscriber "${name}". To change it, use its page.`);
  await send('PUT', path`/subscribers/${name}`, {
    ...changesOf(fields),
    from: fields.fromStart ? 'start' : 'now',
  });
  if (isOpen()) navigate(pageUrl.subscriber(name));
}

export function AddSubscriberButton(): VNode {
  return (
    <DialogButton
      right="admin"
      label="Add subscriber"
      class="primary"
      title="Add a subscriber"
      submit="Add"
      onSubmit={add}
    >
      <NameField />
      <SubscriberFields />
    </DialogButton>
  );
}

function EditDialog({ subscriber, onClose }: { subscriber: SubscriberRecord; onClose: () => void }): VNode {
  // What the form began with, whatever changes meanwhile.
  const [before] = useState(subscriber);
  const save = (fields: Fields): Promise<unknown> =>
    send('PATCH', path`/subscribers/${before.name}`, changesOf(fields, before));
  return (
    <FormDialog title={`Edit ${before.name}`} submit="Save" onSubmit={save} onClose={onClose}>
      <SubscriberFields subscriber={before} />
    </FormDialog>
  );
}

export function EditSubscriberButton({ subscriber }: { subscriber: SubscriberRecord }): VNode {
  return (
    <Opener right="admin" label="Edit">
      {(close) => <EditDialog subscriber={subscriber} onClose={close} />}
    </Opener>
  );
}
