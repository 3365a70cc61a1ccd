import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { CheckResult, Finding } from '../../library/diagnosis.js';
import type { Counts } from '../../queries/types.js';
import { get, path, send } from '../data/api.js';
import { useResource } from '../data/hooks.js';
import { plural } from '../format.js';
import { navigate, pageUrl } from '../router.js';
import { Dialog, DialogButton, Opener } from '../ui/dialogs.js';
import { Field, Form, type Fields } from '../ui/forms.js';
import { Loaded } from '../ui/states.js';
import { inPageWords } from '../words.js';

function Consequences({ name }: { name: string }): VNode {
  const resource = useResource(name, () => get<Counts>('/counts', { agent: name }));
  return (
    <Loaded from={resource}>
      {({ tasks: { open }, requests: { queued } }) =>
        open + queued > 0 && (
          <div class="notice warn stack">
            {open > 0 && (
              <span>
                It has {plural(open, 'open task')}. The inbox will hear no more of {open > 1 ? 'them' : 'it'}.
              </span>
            )}
            {queued > 0 && <span>{plural(queued, 'queued message')} will never be sent.</span>}
          </div>
        )
      }
    </Loaded>
  );
}

export function RemoveAgentButton({ name }: { name: string }): VNode {
  const remove = async (): Promise<void> => {
    await send('DELETE', path`/agents/${name}`);
    if (location.pathname === pageUrl.agent(name)) navigate(pageUrl.agents());
  };
  return (
    <DialogButton
      right="admin"
      label="Remove"
      title={`Remove ${name}?`}
      submit="Remove the agent"
      isDangerous
      onSubmit={remove}
    >
      <p>Its webhooks are revoked and its credentials deleted. Its tasks stay until they expire.</p>
      <Consequences name={name} />
    </DialogButton>
  );
}

function markOf({ ok, warning }: Pick<Finding, 'ok' | 'warning'>): Record<'tone' | 'label' | 'sign', string> {
  if (warning) return { tone: 'warn', label: 'Warning:', sign: '!' };
  return ok ? { tone: 'good', label: 'Worked:', sign: '✓' } : { tone: 'bad', label: 'Failed:', sign: '✗' };
}

function CheckDialog({ name, onClose }: { name: string; onClose: () => void }): VNode {
  const [result, setResult] = useState<CheckResult>();
  const check = async ({ message, reply }: Fields): Promise<void> => {
    setResult(undefined);
    const options = { message: message || undefined, reply: reply || undefined };
    setResult(await send<CheckResult>('POST', path`/agents/${name}/check`, options));
  };
  return (
    <Dialog title={`Check ${name}`} onClose={onClose}>
      <Form submit="Run the check" onSubmit={check} onCancel={onClose}>
        <p>This plays one real task with the agent, for up to a minute, and says what worked.</p>
        <div class="fields">
          <Field label="Message">
            <input name="message" placeholder="A greeting" />
          </Field>
          <Field label="Answer to any question">
            <input name="reply" placeholder="Yes" />
          </Field>
        </div>
        <ul class="findings" role="status">
          {result?.findings.map(({ text, advice, ...finding }) => (
            <li class={markOf(finding).tone}>
              <span class="tinted" role="img" aria-label={markOf(finding).label}>
                {markOf(finding).sign}
              </span>
              <div>
                {inPageWords(text)} {advice && <small>{inPageWords(advice)}</small>}
              </div>
            </li>
          ))}
          {result?.ok && (
            <li class="tinted good">
              {result.findings.some(({ warning }) => warning)
                ? 'Tasks end right, but see the warnings.'
                : 'Everything works.'}
            </li>
          )}
        </ul>
      </Form>
    </Dialog>
  );
}

export function CheckButton({ name }: { name: string }): VNode {
  return (
    <Opener right="admin" label="Check">
      {(close) => <CheckDialog name={name} onClose={close} />}
    </Opener>
  );
}
