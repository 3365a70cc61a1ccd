// Every subscriber process appends to one file, which puts their calls in one order and outlives a kill.
import { openSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const file = openSync(process.env.CALLS_FILE, 'a');

function note(subscriber, step, { id, agent, taskId, seq, type, request, artifact, status, group }) {
  const call = {
    subscriber,
    step,
    pid: process.pid,
    at: Date.now(),
    id,
    agent,
    taskId,
    seq,
    type,
    text: (artifact ?? status?.message)?.parts.map(({ text }) => text).join(''),
    messageId: request?.messageId,
    group: group && {
      name: group.data,
      state: group.state,
      members: Object.values(group.members).map(({ state }) => state),
    },
  };
  writeSync(file, `${JSON.stringify(call)}\n`);
}

async function handle(event) {
  note('ledger', 'begun', event);
  if (event.agent === 'stuck') await new Promise(() => {});
  // Long enough for a kill to find handlers at work.
  await sleep(20);
  note('ledger', 'done', event);
}

export default { ledger: { '*': handle }, again: { 'task.*': (event) => note('again', 'done', event) } };
