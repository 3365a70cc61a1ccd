// A lane is one subscriber's way through one subject's events, or through a replay's. It exists while events are owed.
// `nextLane` decides every change to it, except the two that a script must make together with its read of the events:
// a commit opens a lane, as `waiting` or already `leased`, and a claim leases a waiting lane, or closes it when no
// wanted event is left.

export interface Lane {
  /**
   * - `waiting`: no process has it. It is due now, at a retry, or when a process with the right handler comes.
   * - `leased`: `holder` has the events after `done`, up to `last`.
   * - `suspect`: like `waiting`, but processes keep crashing on the next event, which must therefore run alone.
   */
  state: 'waiting' | 'leased' | 'suspect';
  /** How many events are finished. */
  done: number;
  holder?: string;
  last?: number;
  /** A process crashed while it had the events up to this one. They go one by one, to find the one that did it. */
  doubted?: number;
}

/** What a process reports of the event at `position`, from 1. It has finished those from `first` up to there. */
export type LaneNews = { by: string; first: number; position: number } & (
  | { kind: 'alone' | 'working' | 'dead' }
  /** The lease of `holder` has run out. */
  | { kind: 'expired'; holder: string | undefined }
  | { kind: 'finished'; nextRun: number }
  /** With a delay of 0 and no new attempt, this is how a process lets go of a lane. */
  | { kind: 'failed'; delayMs: number; crashes: number }
);

/** The lane is due after a delay, or is leased for longer, or goes on with up to `nextRun` events. 0 leaves them waiting. */
export type Move = { lane: Lane } & ({ delayMs: number } | { isLeased: true } | { nextRun: number });

export const CRASHES_BEFORE_ALONE = 2;

export const waitingLane = (done: number): Lane => ({ state: 'waiting', done });

type Rule<Kind extends LaneNews['kind']> = (lane: Lane, news: LaneNews & { kind: Kind }) => Move | undefined;
type Rules = { [Kind in LaneNews['kind']]?: Rule<Kind> };

function withoutHolder({ done: before, doubted = 0 }: Lane, position: number): Lane {
  const done = Math.max(before, position);
  return doubted > done ? { state: 'waiting', done, doubted } : waitingLane(done);
}

const isNext = ({ done }: Lane, { position }: LaneNews): boolean => done === position - 1;

/** Its lease ran out, as it does when a process is frozen. Its success counts if nobody has finished the event since. */
const lateSuccess: Rule<'finished'> = (lane, news) =>
  isNext(lane, news) ? { lane: withoutHolder(lane, news.position), nextRun: 0 } : undefined;

const takeOver: Rule<'expired'> = (lane, news) =>
  lane.holder === news.holder && isNext(lane, news)
    ? {
        lane: {
          ...lane,
          holder: news.by,
          last: news.position,
          doubted: Math.max(lane.doubted ?? 0, lane.last ?? 0),
        },
        isLeased: true,
      }
    : undefined;

/** By the lane's state as the reporting process finds it. News that has no rule changes nothing. */
const TABLE: Record<'waiting' | 'suspect' | 'ours' | 'theirs', Rules> = {
  waiting: { finished: lateSuccess },
  suspect: {
    alone: (lane, news) => (isNext(lane, news) ? { lane, nextRun: 1 } : undefined),
    finished: lateSuccess,
  },
  ours: {
    working: (lane, { position }) => ({
      lane: { ...lane, done: Math.max(lane.done, position - 1), last: position },
      isLeased: true,
    }),
    finished: (lane, { position, nextRun }) => ({ lane: withoutHolder(lane, position), nextRun }),
    failed: (lane, { position, delayMs, crashes }) => {
      const next = withoutHolder(lane, position - 1);
      // A late success of another process has finished the event meanwhile.
      if (lane.done === position) return { lane: next, nextRun: 0 };
      return { lane: crashes >= CRASHES_BEFORE_ALONE ? { ...next, state: 'suspect' } : next, delayMs };
    },
    dead: (lane, { position }) => ({ lane: withoutHolder(lane, position), nextRun: 0 }),
  },
  theirs: {
    expired: takeOver,
    // The holder may be running this event still, so the next one waits for it.
    finished: (lane, news) =>
      isNext(lane, news) ? { lane: { ...lane, done: news.position }, isLeased: true } : undefined,
  },
};

/** The rules for a lane, as one pure function. Undefined if the news changes nothing. */
export function nextLane(lane: Lane | undefined, news: LaneNews): Move | undefined {
  // A lane outside the run has gone on without this process, or has been restored from a backup.
  if (!lane || lane.done < news.first - 1 || lane.done > news.position) return undefined;
  const row = lane.state !== 'leased' ? lane.state : lane.holder === news.by ? 'ours' : 'theirs';
  return (TABLE[row][news.kind] as Rule<typeof news.kind> | undefined)?.(lane, news);
}

/** For a lane whose lease has run out: whether its holder had an unfinished event. */
export const hasCrashed = ({ done, last = 0 }: Lane): boolean => last > done;
