import { useEffect, useRef, useState } from 'preact/hooks';
import { hasCode } from './api.js';
import { refresh, revision, sleep } from './live.js';

/** With neither field, it is loading. With both, the data is the last that could be read. */
export interface Resource<Data> {
  data?: Data;
  error?: Error;
}

const MAX_REST_MS = 3000;

/** Loads now, when `key` changes, and at each refresh. `load` gets its last result, to keep what has not changed. */
export function useResource<Data>(key: string, load: (last?: Data) => Promise<Data>): Resource<Data> {
  const [state, setState] = useState<Resource<Data> & { key: string }>();
  const latestLoad = useRef(load);
  latestLoad.current = load;

  useEffect(() => {
    let data: Data | undefined;
    let [isBusy, isDue, isOver] = [false, false, false];
    const run = async (): Promise<void> => {
      isDue = true;
      if (isBusy) return;
      isBusy = true;
      while (isDue && !isOver) {
        isDue = false;
        const start = performance.now();
        let error: Error | undefined;
        try {
          data = await latestLoad.current(data);
        } catch (thrown) {
          error = thrown as Error;
          if (hasCode(error, 'not_found')) data = undefined;
        }
        if (!isOver) setState({ key, data, error });
        // What is slow to load is loaded less often.
        await sleep(Math.min(performance.now() - start, MAX_REST_MS));
      }
      isBusy = false;
    };
    void run();
    const stopListening = revision.listen(() => void run());
    return () => {
      isOver = true;
      stopListening();
    };
  }, [key]);

  return state?.key === key ? state : {};
}

export interface Action {
  /** Does nothing while an earlier run with the same `source`, such as a button, is under way. */
  run: (work: () => Promise<unknown>, source?: unknown) => void;
  isBusy: boolean;
  error?: Error;
}

/** Something that the user asks for. Every page is refreshed after it. */
export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, 'run'>>({ isBusy: false });
  const running = useRef(new Set()).current;
  return {
    ...state,
    run(work, source) {
      if (running.has(source)) return;
      running.add(source);
      setState({ isBusy: true });
      const finish = (error?: Error): void => {
        running.delete(source);
        // One run's success must not hide the failure of another.
        setState((last) => ({ isBusy: running.size > 0, error: error ?? last.error }));
        refresh();
      };
      work().then(() => finish(), finish);
    },
  };
}
