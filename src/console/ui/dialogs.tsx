import { Fragment, type ComponentChildren, type VNode } from 'preact';
import { useId, useLayoutEffect, useRef } from 'preact/hooks';
import type { Right } from '../../access/types.js';
import { can } from '../data/caller.js';
import { Observable, useObserved } from '../data/observable.js';
import { Form, type Fields, type FormProps } from './forms.js';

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
    <dialog
      ref={dialog}
      aria-labelledby={id}
      onClose={({ currentTarget }) => currentTarget.isConnected && onClose()}
    >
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

type Draw = (close: () => void) => ComponentChildren;

/** The open dialogs. They live here, and not beside their buttons, which a refresh can take off the page. */
const opened = new Observable(new Map<object, Draw>());

function setDialog(id: object, draw: Draw | undefined): void {
  const next = new Map(opened.value);
  if (draw) next.set(id, draw);
  else next.delete(id);
  opened.set(next);
}

/** Opens a dialog that stays until the user closes it or leaves the page. */
export const showDialog = (draw: Draw): void => setDialog({}, draw);

export function Dialogs({ page }: { page: string }): VNode {
  useLayoutEffect(() => () => opened.set(new Map()), [page]);
  return (
    <>
      {[...useObserved(opened)].map(([id, draw]) => (
        <Fragment key={id}>{draw(() => setDialog(id, undefined))}</Fragment>
      ))}
    </>
  );
}

interface OpenerProps {
  label: string;
  /** Without it, there is no button. */
  right: Right;
  class?: string;
  children: Draw;
}

/** A button that opens a dialog, and keeps that up to date for as long as the button is on the page. */
export function Opener({ label, right, class: className, children: draw }: OpenerProps): VNode | null {
  const id = useRef(null);
  useLayoutEffect(() => {
    if (opened.value.has(id)) setDialog(id, draw);
  });
  if (!can(right)) return null;
  return (
    <button class={className} onClick={() => setDialog(id, draw)}>
      {label}
    </button>
  );
}

/** A button that asks before it acts. */
export function DialogButton({
  label,
  right,
  class: className,
  ...dialog
}: Omit<FormDialogProps, 'onClose'> & Omit<OpenerProps, 'children'>): VNode {
  return (
    <Opener label={label} right={right} class={className}>
      {(close) => <FormDialog {...dialog} onClose={close} />}
    </Opener>
  );
}

/** The end of a dialog that only shows something. */
export function CloseButtons({
  onClose,
  children,
}: {
  onClose: () => void;
  children?: ComponentChildren;
}): VNode {
  return (
    <div class="buttons">
      <button onClick={onClose}>Close</button>
      {children}
    </div>
  );
}
