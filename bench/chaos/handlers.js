// Every subscriber process appends to one file, which puts their calls in one order and outlives a kill.
import { openSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const file = openSync(process.env.CALLS_FILE, 'a');

async function handle({ id, agent, taskId, seq, type }) {
  const note = (step) =>
    writeSync(file, `${JSON.stringify({ step, pid: process.pid, id, agent, taskId, seq, type })}\n`);
  note('begun');
  if (agent === 'stuck') await new Promise(() => {});
  // Long enough for a kill to find handlers at work.
  await sleep(20);
  note('done');
}

export default { ledger: { '*': handle } };
