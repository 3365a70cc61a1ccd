import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { Content, Draft } from '../data/draft.js';
import { useAction } from '../data/hooks.js';
import type { Question } from '../data/question.js';
import { answerIn, controlText, tryJson, valueIn, type SchemaField } from '../data/schema.js';
import { DraftFields, Field, fieldsOf, Form, SendAnyway, type Fields } from '../ui/forms.js';
import { Problem } from '../ui/states.js';

interface AnswerProps {
  question: Question;
  draft: Draft;
  isInDoubt: boolean;
  reply: (content: Content, force: boolean) => Promise<unknown>;
}

/** Neither button is a form's default, so no key that is pressed by habit decides anything. */
function Decision({ isInDoubt, reply }: AnswerProps): VNode {
  const { run, isBusy, error } = useAction();
  const [chosen, choose] = useState<boolean>();
  const box = useRef<HTMLDivElement>(null);
  const decide = (approve: boolean): VNode => (
    <button
      class={approve ? 'primary' : undefined}
      aria-busy={isBusy && chosen === approve}
      disabled={isBusy && chosen !== approve}
      // By the second click of a double click, the next question may stand here.
      onClick={({ detail }) => {
        if (detail > 1) return;
        choose(approve);
        run(() => reply({ approve }, box.current?.querySelector('input')?.checked ?? false));
      }}
    >
      {approve ? 'Approve' : 'Reject'}
    </button>
  );
  return (
    <div ref={box} class="stack">
      {isInDoubt && <SendAnyway />}
      <Problem error={error} />
      <div class="buttons end">
        {decide(false)}
        {decide(true)}
      </div>
    </div>
  );
}

function Control({ field, value }: { field: SchemaField; value: unknown }): VNode {
  const { name, kind, choices, isRequired: required, min, max } = field;
  const [text] = useState(controlText(field, value));
  if (choices)
    return (
      <select name={name} required={required}>
        <option value="" />
        {choices.map(([, label], place) => (
          <option value={place} selected={String(place) === text}>
            {label}
          </option>
        ))}
      </select>
    );
  const common = { name, required, defaultValue: text };
  if (kind === 'json')
    return <textarea {...common} class="code" rows={3} placeholder="JSON" spellcheck={false} />;
  if (kind === 'text') return <textarea {...common} class="growing" rows={1} />;
  if (kind === 'date') return <input {...common} type="date" />;
  return <input {...common} type="number" step={kind === 'integer' ? 1 : 'any'} min={min} max={max} />;
}

/** What is typed also becomes the draft's text, so it shows as JSON, and is kept if the question closes. */
function SchemaFields({ schema, draft }: { schema: SchemaField[]; draft: Draft }): VNode {
  const typed = tryJson(draft.text);
  const keep = (form: HTMLFormElement): void =>
    draft.setText(
      JSON.stringify(
        answerIn(schema, fieldsOf(form), (_, text) => text),
        null,
        2,
      ),
    );
  return (
    <div
      class="fields"
      onInput={({ currentTarget }) => keep(currentTarget.closest('form') as HTMLFormElement)}
    >
      {schema.map((field) => (
        <Field
          key={field.name}
          label={field.isRequired ? field.label : `${field.label} (optional)`}
          hint={field.hint}
          isWide={!field.choices && (field.kind === 'text' || field.kind === 'json')}
        >
          <Control
            field={field}
            value={typed === undefined ? field.initial : valueIn(typed, field.property)}
          />
        </Field>
      ))}
    </div>
  );
}

function notJson(label: string): never {
  throw new Error(`${label}: is not valid JSON. Nothing was sent.`);
}

function Written({
  question: { modes, fields: schema = [], partsFor },
  draft,
  isInDoubt,
  reply,
}: AnswerProps): VNode {
  const [mode, setMode] = useState(modes[0]);
  const contentIn = (fields: Fields): Content => {
    if (mode === 'Text') return { text: draft.text };
    const value =
      mode === 'Form' ? answerIn(schema, fields, ({ label }) => notJson(label)) : tryJson(draft.text);
    return { parts: partsFor(value === undefined ? notJson('Your answer') : value) };
  };
  return (
    <Form
      submit="Send answer"
      onSubmit={async (fields) => reply(contentIn(fields), fields.force !== undefined)}
    >
      {modes.length > 1 && (
        <div class="segments" role="group" aria-label="Answer as">
          {modes.map((each) => (
            <button key={each} type="button" aria-pressed={each === mode} onClick={() => setMode(each)}>
              {each}
            </button>
          ))}
        </div>
      )}
      {mode === 'Form' ? (
        <SchemaFields schema={schema} draft={draft} />
      ) : (
        <DraftFields
          draft={draft}
          label="Your answer"
          hint={mode === 'JSON' && 'It goes to the agent as data.'}
          isInDoubt={false}
        />
      )}
      {isInDoubt && <SendAnyway />}
    </Form>
  );
}

export function AnswerForm(props: AnswerProps): VNode {
  return props.question.isDecision ? <Decision {...props} /> : <Written {...props} />;
}
