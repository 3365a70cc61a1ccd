import type { ComponentChildren, RenderableProps, VNode } from 'preact';
import { useRef } from 'preact/hooks';
import type { Draft } from '../data/draft.js';
import { useAction, type Action } from '../data/hooks.js';
import { Problem } from './states.js';

export type Fields = Record<string, string | undefined>;

export const fieldsOf = (form: HTMLFormElement): Fields => Object.fromEntries(new FormData(form)) as Fields;

export interface FormProps {
  submit: string;
  isDangerous?: boolean;
  onSubmit: (fields: Fields) => Promise<unknown>;
  onCancel?: () => void;
  children: ComponentChildren;
}

/** The API names a wrong field by its path. The user knows it by its label, and may have folded it away. */
function withLabel(error: Error, form: HTMLFormElement): Error {
  const [, path = '', problem] = /^([\w.[\]"-]+): (.*)/s.exec(error.message) ?? [];
  const isAtFault = ({ name }: HTMLInputElement): boolean =>
    path === name || path.startsWith(`${name}.`) || path.startsWith(`${name}[`);
  const controls = [...form.querySelectorAll<HTMLInputElement>('[name]')];
  const control = controls.find(isAtFault) ?? controls.find(({ name }) => name.startsWith(`${path}.`));
  const label = control?.closest('label')?.querySelector('span')?.textContent;
  control?.closest('details')?.setAttribute('open', '');
  return label ? new Error(`${label}: ${problem}`) : error;
}

/** Shows its own progress and error, and keeps what was typed when it fails. */
export function Form({ submit, isDangerous, onSubmit, onCancel, children }: FormProps): VNode {
  const { run, isBusy, error } = useAction();
  return (
    <form
      // Were the script to fail, a GET would put the fields in the URL.
      method="post"
      onSubmit={(event) => {
        event.preventDefault();
        const form = event.currentTarget;
        run(() => onSubmit(fieldsOf(form)).catch((error: Error) => Promise.reject(withLabel(error, form))));
      }}
      onKeyDown={(event) => {
        if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
      }}
    >
      {children}
      <div class="form-end">
        <Problem error={error} />
        <div class="buttons">
          {onCancel && (
            <button type="button" onClick={onCancel}>
              Close
            </button>
          )}
          <button
            class={isDangerous ? 'danger' : 'primary'}
            aria-busy={isBusy}
            // By the second click of a double click, the button may mean something else.
            onClick={(event) => event.detail > 1 && event.preventDefault()}
          >
            {submit}
          </button>
        </div>
      </div>
    </form>
  );
}

export function Checkbox({ name, isOn, children }: RenderableProps<{ name: string; isOn?: boolean }>): VNode {
  return (
    <label class="check">
      <input type="checkbox" name={name} defaultChecked={isOn} /> <span>{children}</span>
    </label>
  );
}

export function SendAnyway(): VNode {
  return (
    <div class="notice warn stack">
      An earlier try may have reached the agent.
      <Checkbox name="force">Send anyway. The agent may then get both.</Checkbox>
    </div>
  );
}

interface DraftFieldsProps extends Pick<FieldProps, 'label' | 'hint'> {
  draft: Draft;
  isInDoubt?: boolean;
}

/** The text of a message, and the choice to send it again if an earlier try may have arrived. */
export function DraftFields({ draft, isInDoubt = draft.isInDoubt, ...field }: DraftFieldsProps): VNode {
  return (
    <>
      <Field {...field}>
        <textarea
          name="text"
          rows={3}
          required
          value={draft.text}
          onInput={({ currentTarget }) => draft.setText(currentTarget.value)}
        />
      </Field>
      {isInDoubt && <SendAnyway />}
    </>
  );
}

interface FieldProps {
  label: string;
  hint?: ComponentChildren;
  isWide?: boolean;
  children: ComponentChildren;
}

export function Field({ label, hint, isWide, children }: FieldProps): VNode {
  return (
    <label class={isWide ? 'field wide' : 'field'}>
      <span>{label}</span>
      {children}
      {hint && <small>{hint}</small>}
    </label>
  );
}

interface ActionButtonProps {
  action: Action;
  work: () => Promise<unknown>;
  children: string;
}

/** A button that acts at once. The second click of a double click does nothing, since the label may have changed by then. */
export function ActionButton({ action, work, children }: ActionButtonProps): VNode {
  const source = useRef(null);
  return <button onClick={({ detail }) => detail <= 1 && action.run(work, source)}>{children}</button>;
}
