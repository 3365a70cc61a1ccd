import LightRunner from 'jest-light-runner/child-process';

/** Answers one worker's request for its configuration. */
function channelFor(workerData) {
  let send;
  return {
    onMessage: (listener) => (send = listener),
    postMessage(message) {
      if (message === 'jest-light-runner-get-worker-data')
        send({ type: 'jest-light-runner-worker-data', workerData });
    },
  };
}

/**
 * The light runner answers the first worker that asks by telling all of them, once. A worker that is still starting
 * misses that, and waits for ever. So each file but the first gets a channel of its own.
 */
export default class Runner extends LightRunner {
  _runTest(test) {
    const { _globalConfig: globalConfig, _runtime: runtime, _testRunners: runners } = this;
    const projectConfig = test.context.config;
    if (runtime !== 'child_process' || !runners.has(projectConfig)) return super._runTest(test);
    const channel = channelFor({ globalConfig, projectConfig, runtime });
    return runners.get(projectConfig).pool.run(test.path, { channel });
  }
}
