import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { Right } from '../../access/types.js';
import type { RequestRecord, RequestSummary } from '../../tasks/records.js';
import { path, send, withQuery } from '../data/api.js';
import { can } from '../data/caller.js';
import { useResource } from '../data/hooks.js';
import { clip, count, plural } from '../format.js';
import { CloseButtons, Dialog, Opener } from '../ui/dialogs.js';
import { Form } from '../ui/forms.js';
import { Some } from '../ui/layout.js';
import { Loaded } from '../ui/states.js';

export const requestPath = ({ agent, messageId }: RequestRecord): string =>
  path`/agents/${agent}/requests/${messageId}`;

interface Verb {
  right: Right;
  done: string;
  fits: (request: RequestRecord) => boolean;
  consequence: string;
  /** Said too if one of them may have reached its agent. */
  ifUnknown: string;
  act: (request: RequestRecord) => Promise<unknown>;
}

const wentWrong = ({ status }: RequestRecord): boolean => status === 'failed' || status === 'unknown';

const VERBS = {
  Resend: {
    right: 'send',
    done: 'sent again',
    fits: wentWrong,
    consequence: 'Each goes to its agent again as it was, oldest first. One that was queued is queued again.',
    ifUnknown: 'may have reached the agent, which would then do the work twice',
    act: (request) => send('POST', `${requestPath(request)}/resend`),
  },
  Cancel: {
    right: 'cancel',
    done: 'canceled',
    fits: ({ status, cancelRequestedAt }) => status !== 'failed' && cancelRequestedAt === undefined,
    consequence:
      'One that is still queued is never sent. If one has left, the agent is asked to cancel its task.',
    ifUnknown: 'can be stopped only if the inbox finds the task',
    act: (request) => send('POST', `${requestPath(request)}/cancel`),
  },
  Dismiss: {
    right: 'admin',
    done: 'dismissed',
    fits: (request) => wentWrong(request) && request.taskId === undefined,
    consequence:
      'Each is erased, and cannot be sent again. One whose status has changed meanwhile is left alone.',
    ifUnknown: 'may have reached the agent, whose result would then be lost',
    act: (request) => send('DELETE', withQuery(requestPath(request), { status: request.status })),
  },
} satisfies Record<string, Verb>;

type VerbName = keyof typeof VERBS;
const NAMES = Object.keys(VERBS) as VerbName[];

export const canActOnSends = (): boolean => NAMES.some((name) => can(VERBS[name].right));

interface ActionsProps {
  /** The chosen ones that are on the page. They decide which buttons there are. */
  requests: RequestSummary[];
  /** Reads all that are chosen, if those are more. */
  loadAll?: () => Promise<RequestSummary[]>;
  onDone: (outcome: string) => void;
}

type Failure = [request: RequestSummary, error: Error];

const nameOf = ({ prompt, messageId }: RequestSummary): string => clip(prompt ?? messageId, 100);

function Failures({ failures, onClose }: { failures: Failure[]; onClose: () => void }): VNode {
  return (
    <>
      <ul class="chosen">
        <Some of={failures} step={10}>
          {([request, error]) => (
            <li>
              <bdi class="ellipsis">{nameOf(request)}</bdi>
              <p class="remark bad">{clip(error.message, 300)}</p>
            </li>
          )}
        </Some>
      </ul>
      <CloseButtons onClose={onClose} />
    </>
  );
}

/** Acts on the sends that it shows, and on none that have come since. */
function ActionDialog({
  name,
  requests,
  loadAll,
  onDone,
  onClose,
}: ActionsProps & { name: VerbName; onClose: () => void }): VNode {
  const { done, fits, consequence, ifUnknown, act }: Verb = VERBS[name];
  const resource = useResource<RequestSummary[]>(
    'chosen',
    async (last) => last ?? ((await loadAll?.()) ?? requests).filter(fits),
  );
  const [progress, setProgress] = useState(0);
  const [failures, setFailures] = useState<Failure[]>();
  const chosen = resource.data;
  const sends = chosen ? plural(chosen.length, 'send') : 'sends';
  const unknown = chosen?.filter(({ status }) => status === 'unknown').length ?? 0;

  const submit = async (): Promise<void> => {
    if (!chosen) throw new Error('They are still being counted.');
    const failed: Failure[] = [];
    // One by one, so that they keep their order in a queue.
    for (const [index, request] of chosen.toReversed().entries()) {
      await act(request).catch((error: Error) => failed.push([request, error]));
      setProgress(index + 1);
    }
    const rest = failed.length > 0 ? ` ${count(failed.length)} could not be.` : '';
    onDone(`${plural(chosen.length - failed.length, 'send')} ${done}.${rest}`);
    setFailures(failed);
  };
  useEffect(() => {
    if (failures?.length === 0) onClose();
  }, [failures]);

  if (failures?.length)
    return (
      <Dialog title={`${count(failures.length)} of ${sends} could not be ${done}`} onClose={onClose}>
        <Failures failures={failures} onClose={onClose} />
      </Dialog>
    );
  return (
    <Dialog title={`${name} ${sends}?`} onClose={onClose}>
      <Form submit={`${name} ${sends}`} isDangerous={name !== 'Resend'} onSubmit={submit} onCancel={onClose}>
        <Loaded from={resource}>
          {(all) => (
            <ul class="chosen">
              <Some of={all} step={5}>
                {(request) => (
                  <li>
                    <bdi class="ellipsis">{nameOf(request)}</bdi>
                  </li>
                )}
              </Some>
            </ul>
          )}
        </Loaded>
        <p>{consequence}</p>
        {unknown > 0 && (
          <div class="notice warn">
            {plural(unknown, 'send')} of unknown outcome {ifUnknown}.
          </div>
        )}
        <p role="status">{progress > 0 && `${count(progress)} of ${sends} done`}</p>
      </Form>
    </Dialog>
  );
}

export function SendActions(props: ActionsProps): VNode {
  return (
    <div class="buttons">
      {NAMES.filter((name) => props.requests.some(VERBS[name].fits)).map((name) => (
        <Opener key={name} label={name} right={VERBS[name].right}>
          {(close) => <ActionDialog {...props} name={name} onClose={close} />}
        </Opener>
      ))}
    </div>
  );
}
