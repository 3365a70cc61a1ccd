// All processes of a subscriber append to one file, which puts their calls in one order and outlives a kill.
import { openSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const open = (name) => openSync(`${process.env.CALLS_FOLDER}/${name}.jsonl`, 'a');
const files = { ledger: open('ledger'), again: open('again') };

function note(subscriber, step, { id, agent, taskId, seq, type, request, artifact, status, group }) {
  const call = {
    step,
    pid: process.pid,
    at: Date.now(),
    id,
    agent,
    taskId,
    seq,
    type,
    // Only its beginning, since some texts have megabytes.
    text: (artifact ?? status?.message)?.parts
      .map(({ text }) => text)
      .join('')
      .slice(0, 100),
    messageId: request?.messageId,
    group: group && {
      name: group.data,
      state: group.state,
      members: Object.values(group.members).map(({ state }) => state),
    },
  };
  writeSync(files[subscriber], `${JSON.stringify(call)}\n`);
}

async function handle(event) {
  note('ledger', 'begun', event);
  if (event.agent === 'stuck') await new Promise(() => {});
  // Long enough for a kill to find handlers at work.
  await sleep(20);
  note('ledger', 'done', event);
}

export default { ledger: { '*': handle }, again: { 'task.*': (event) => note('again', 'done', event) } };
