import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { SubscriberRecord } from '../../subscribers/types.js';
import { get, path, send } from '../data/api.js';
import { changesIn, type Setting } from '../data/changes.js';
import { useResource } from '../data/hooks.js';
import { plural } from '../format.js';
import { navigate, pageUrl } from '../router.js';
import { Dialog, DialogButton, Opener, showDialog } from '../ui/dialogs.js';
import { Field, Form, type Fields } from '../ui/forms.js';
import { CopyButton } from '../ui/marks.js';
import { OverlapField, SettingFields } from '../ui/settings.js';
import { Loaded } from '../ui/states.js';

const DAY_MS = 86_400_000;

const NARROWING: Setting[] = [
  { path: 'events', label: 'Events', kind: 'words', placeholder: 'All that it wants' },
  { path: 'agent', label: 'Agent', placeholder: 'Any', namesAgents: true },
  { path: 'label', label: 'Label', placeholder: 'key:value' },
];

/** In the form of a `datetime-local` field. */
const localTime = (ms: number): string =>
  new Date(ms - new Date(ms).getTimezoneOffset() * 60_000).toISOString().slice(0, 16);

/** The first submit counts. The second replays exactly that period, unless a field has changed since. */
function ReplayDialog({ name, onClose }: { name: string; onClose: () => void }): VNode {
  const [counted, setCounted] = useState<{
    fields: string;
    options: object;
    replayed: number;
    isStarted?: boolean;
  }>();
  const edits = useRef(0);
  const [since] = useState(() => localTime(Date.now() - DAY_MS));
  const isReady = counted !== undefined && counted.replayed > 0 && !counted.isStarted;
  const submit = async (fields: Fields): Promise<void> => {
    const period = {
      since: new Date(fields.since ?? ''),
      until: fields.until ? new Date(fields.until) : new Date(),
    };
    // A field can change with no event, as by a browser's autofill.
    const isCounted = isReady && counted.fields === JSON.stringify(fields);
    const editsBefore = edits.current;
    const options = isCounted ? counted.options : { ...period, ...changesIn(fields, NARROWING) };
    const { replayed } = await send<{ replayed: number }>('POST', path`/subscribers/${name}/replay`, {
      ...options,
      dryRun: !isCounted,
    });
    // A count says nothing of what was typed while it was made.
    if (isCounted || edits.current === editsBefore)
      setCounted({ fields: JSON.stringify(fields), options, replayed, isStarted: isCounted });
  };
  const forgetCount = (): void => {
    edits.current += 1;
    setCounted(undefined);
  };
  const events = plural(counted?.replayed ?? 0, 'event');
  return (
    <Dialog title={`Replay past events to ${name}`} onClose={onClose}>
      {counted?.isStarted ? (
        <>
          <p role="status">Replaying {events}, in the background.</p>
          <div class="buttons">
            <button autofocus onClick={onClose}>
              Close
            </button>
          </div>
        </>
      ) : (
        <Form submit={isReady ? `Replay ${events}` : 'Count'} onSubmit={submit} onCancel={onClose}>
          <div class="stack" onInput={forgetCount}>
            <div class="fields">
              <Field label="Since">
                <input name="since" type="datetime-local" required defaultValue={since} />
              </Field>
              <Field label="Until" hint="Blank is now.">
                <input name="until" type="datetime-local" />
              </Field>
            </div>
            <SettingFields settings={NARROWING} />
          </div>
          <p role="status">
            {counted &&
              (isReady ? `${events} would be delivered again, with their old ids.` : 'No event matches.')}
          </p>
        </Form>
      )}
    </Dialog>
  );
}

export function ReplayButton({ name }: { name: string }): VNode {
  return (
    <Opener right="admin" label="Replay…">
      {(close) => <ReplayDialog name={name} onClose={close} />}
    </Opener>
  );
}

function SecretDialog({ name, onClose }: { name: string; onClose: () => void }): VNode {
  // Each reading is an entry in the audit log.
  const resource = useResource<{ secret: string }>(
    name,
    async (last) => last ?? get(path`/subscribers/${name}/secret`),
  );
  return (
    <Dialog title="The signing secret" onClose={onClose}>
      <p>The endpoint verifies callbacks with this, per Standard Webhooks.</p>
      <Loaded from={resource}>
        {({ secret }) => (
          <>
            <pre>{secret}</pre>
            <div class="buttons">
              <button onClick={onClose}>Close</button>
              <CopyButton text={() => secret} />
            </div>
          </>
        )}
      </Loaded>
    </Dialog>
  );
}

export function SecretButtons({ name }: { name: string }): VNode {
  const secret = (close: () => void): VNode => <SecretDialog name={name} onClose={close} />;
  const rotate = async ({ overlapMs }: Fields, isOpen: () => boolean): Promise<void> => {
    await send('POST', path`/subscribers/${name}/rotate`, { overlapMs: Number(overlapMs) });
    if (isOpen()) showDialog(secret);
  };
  return (
    <>
      <Opener right="admin" label="Show secret">
        {secret}
      </Opener>
      <DialogButton
        right="admin"
        label="Rotate secret"
        title="Make a new signing secret?"
        submit="Rotate"
        onSubmit={rotate}
      >
        <OverlapField
          label="Callbacks also carry the old signature"
          hint="The endpoint must be given the new secret before then."
        />
      </DialogButton>
    </>
  );
}

export function DeleteSubscriberButton({ subscriber }: { subscriber: SubscriberRecord }): VNode {
  const { name, kind, backlog, deadLetters } = subscriber;
  const remove = async (): Promise<void> => {
    await send('DELETE', path`/subscribers/${name}`);
    if (location.pathname === pageUrl.subscriber(name)) navigate(pageUrl.subscribers());
  };
  return (
    <DialogButton
      right="admin"
      label="Delete"
      title={`Delete ${name}?`}
      submit="Delete the subscriber"
      isDangerous
      onSubmit={remove}
    >
      <p>
        It gets no more events
        {kind === 'handlers' && ', until its process starts again and registers it anew'}.
      </p>
      {backlog + deadLetters > 0 && (
        <div class="notice warn">
          {plural(backlog, 'event')} in its backlog and {plural(deadLetters, 'dead letter')} are dropped.
        </div>
      )}
    </DialogButton>
  );
}
