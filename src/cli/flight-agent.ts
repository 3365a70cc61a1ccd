import { sleep } from '../support/async.js';
import { fakeAgent, type FakeAgent } from '../testing/fake-agent.js';
import type { FakeTask } from '../testing/fake-task.js';

/** Slow enough to watch. */
const STEP_MS = 250;

async function work(task: FakeTask, progress: string): Promise<void> {
  await task.working(progress);
  await sleep(STEP_MS);
}

async function* slowly(chunks: string[]): AsyncGenerator<string> {
  for (const chunk of chunks) {
    yield chunk;
    await sleep(STEP_MS);
  }
}

async function book(task: FakeTask): Promise<void> {
  await work(task, 'Searching for flights');
  const city = await task.ask('Which city do you want to fly to?');
  await work(task, `Holding a seat to ${city}`);
  await task.stream(slowly([`Flight 214 to ${city}, `, 'Friday 09:40, ', 'seat 14C.']), {
    name: 'itinerary',
  });
  const receipt = { flight: 214, to: city, price: { amount: 189, currency: 'EUR' } };
  await task.stream([{ data: receipt }], { name: 'receipt' });
  await task.complete('Your flight is booked.');
}

async function change(task: FakeTask, itinerary: string): Promise<void> {
  await work(task, 'Looking for a window seat');
  await task.stream([itinerary.replace('14C', '14A, by the window')], { name: 'itinerary' });
  await task.complete('Your seat is changed.');
}

/** The sample agent. It asks where to, books a flight, and changes the seat. */
export function startFlightAgent(): Promise<FakeAgent> {
  return fakeAgent((task) => (task.references[0] ? change(task, task.references[0].text) : book(task)), {
    name: 'Flight desk',
  });
}
