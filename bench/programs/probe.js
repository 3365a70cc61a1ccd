// Loaded into each measured process. It answers the benchmark's questions about that process.
const state = { latencies: [], quiet: [], handled: 0, lastAt: 0 };

/** The same clock in every process of this machine, in milliseconds. */
const clock = () => Number(process.hrtime.bigint()) / 1e6;

/** All that a subscriber does. A push's text begins with the time when it was sent. */
globalThis.onHandled = (text) => {
  state.handled += 1;
  state.lastAt = clock();
  if (text?.endsWith(' quiet')) state.quiet.push(state.lastAt - parseFloat(text));
  else if (state.latencies.length < 100_000) state.latencies.push(state.lastAt - parseFloat(text));
};

process.on('message', (question) => {
  const { user, system } = process.cpuUsage();
  const memory = { rss: process.memoryUsage.rss(), peakRss: process.resourceUsage().maxRSS * 1024 };
  const latencies = question === 'latencies' ? state.latencies.splice(0) : [];
  process.send({ ...state, cpuUs: user + system, ...memory, latencies });
});
