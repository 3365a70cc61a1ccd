import type { ComponentChildren, RenderableProps, VNode } from 'preact';
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Draft } from '../data/draft.js';
import { useAction, type Action } from '../data/hooks.js';
import { Problem } from './states.js';

export type Fields = Record<string, string | undefined>;

interface FormProps {
  submit: string;
  isDangerous?: boolean;
  onSubmit: (fields: Fields) => Promise<unknown>;
  onCancel?: () => void;
  children: ComponentChildren;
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
        const fields = Object.fromEntries(new FormData(event.currentTarget)) as Fields;
        run(() => onSubmit(fields));
      }}
      onKeyDown={(event) => {
        if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
      }}
    >
      {children}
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
      {isInDoubt && (
        <div class="notice warn stack">
          An earlier try may have reached the agent.
          <Checkbox name="force">Send anyway. The agent may then get both.</Checkbox>
        </div>
      )}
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

interface DialogProps {
  title: string;
  onClose: () => void;
  children: ComponentChildren;
}

/** Open for as long as it is drawn. The browser traps the focus, and closes it on Escape. */
export function Dialog({ title, onClose, children }: DialogProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    // Closing, unlike removing, gives the focus back.
    return () => element?.close();
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={onClose}>
      <h2 id={id}>{title}</h2>
      {children}
    </dialog>
  );
}

interface FormDialogProps extends Omit<FormProps, 'onCancel' | 'onSubmit'> {
  title: string;
  /** `isOpen` turns false if the user closes the dialog while the work goes on. */
  onSubmit: (fields: Fields, isOpen: () => boolean) => Promise<unknown>;
  onClose: () => void;
}

/** Closes once its work is done. Work that outlasts it does nothing to a dialog that is opened later. */
export function FormDialog({ title, onSubmit, onClose, ...form }: FormDialogProps): VNode {
  const isOpen = useRef(true);
  useLayoutEffect(() => () => void (isOpen.current = false), []);
  const submit = async (fields: Fields): Promise<void> => {
    await onSubmit(fields, () => isOpen.current);
    if (isOpen.current) onClose();
  };
  return (
    <Dialog title={title} onClose={onClose}>
      <Form {...form} onSubmit={submit} onCancel={onClose} />
    </Dialog>
  );
}

interface OpenerProps {
  label: string;
  class?: string;
  children: (close: () => void) => ComponentChildren;
}

/** A button that opens a dialog. */
export function Opener({ label, class: className, children: draw }: OpenerProps): VNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <button class={className} onClick={() => setOpen(true)}>
        {label}
      </button>
      {isOpen && draw(() => setOpen(false))}
    </>
  );
}

/** A button that asks before it acts. */
export function DialogButton({
  label,
  class: className,
  ...dialog
}: Omit<FormDialogProps, 'onClose'> & Omit<OpenerProps, 'children'>): VNode {
  return (
    <Opener label={label} class={className}>
      {(close) => <FormDialog {...dialog} onClose={close} />}
    </Opener>
  );
}

interface ActionButtonProps {
  action: Action;
  work: () => Promise<unknown>;
  children: string;
}

/** A button that acts at once. The second click of a double click does nothing, since the label may have changed by then. */
export function ActionButton({ action, work, children }: ActionButtonProps): VNode {
  return <button onClick={({ detail }) => detail <= 1 && action.run(work)}>{children}</button>;
}
