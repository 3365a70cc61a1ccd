import type { ComponentChildren, VNode } from 'preact';
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { useAction } from '../data/hooks.js';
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
        <button class={isDangerous ? 'danger' : 'primary'} aria-busy={isBusy}>
          {submit}
        </button>
      </div>
    </form>
  );
}

interface FieldProps {
  label: string;
  hint?: ComponentChildren;
  children: ComponentChildren;
}

export function Field({ label, hint, children }: FieldProps): VNode {
  return (
    <label class="field">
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

interface DialogButtonProps extends Omit<FormProps, 'onCancel'> {
  label: string;
  title: string;
  class?: string;
}

/** A button that asks before it acts. */
export function DialogButton({ label, title, class: look, onSubmit, ...form }: DialogButtonProps): VNode {
  const [isOpen, setOpen] = useState(false);
  const close = (): void => setOpen(false);
  return (
    <>
      <button class={look} onClick={() => setOpen(true)}>
        {label}
      </button>
      {isOpen && (
        <Dialog title={title} onClose={close}>
          <Form {...form} onSubmit={(fields) => onSubmit(fields).then(close)} onCancel={close} />
        </Dialog>
      )}
    </>
  );
}
