// A DBOS workflow that waits for two A2A tasks. Kill it and start it again: nothing is lost or sent twice.
// It needs a running inbox, PostgreSQL at DBOS_SYSTEM_DATABASE_URL, and: npm install @dbos-inc/dbos-sdk
// Usage: node app.js <agent URL> <city>
import { DBOS } from '@dbos-inc/dbos-sdk';
import { createInbox } from 'a2a-inbox';

const [url, destination] = process.argv.slice(2);
const inbox = await createInbox();
await inbox.agents.set('travel', { url });
const labels = { engine: 'dbos' };
const DAY_SECONDS = 86_400;

const trip = DBOS.registerWorkflow(async function trip(city) {
  const members = {
    flight: { agent: 'travel', text: `Book a flight to ${city}` },
    hotel: { agent: 'travel', text: `Book a hotel in ${city}` },
  };
  // The group's id is the workflow's, so a step that runs again sends nothing more.
  const options = { members, labels, deadlineMs: DAY_SECONDS * 1000 };
  await DBOS.runStep(() => inbox.groups.create(DBOS.workflowID, options), { name: 'startTasks' });
  const group = await DBOS.recv('ended', 2 * DAY_SECONDS);
  if (group?.state !== 'completed') return `The booking is ${group?.state ?? 'unanswered'}`;
  return `${group.members.flight.text}; ${group.members.hotel.text}`;
});

DBOS.setConfig({
  name: 'trips',
  systemDatabaseUrl: process.env.DBOS_SYSTEM_DATABASE_URL,
});
await DBOS.launch();
// With the event's id as its key, an event that comes again is one message.
await inbox.subscribe(
  'dbos',
  { 'group.ended': ({ id, group }) => DBOS.send(group.id, group, 'ended', id) },
  { labels },
);

const run = await DBOS.startWorkflow(trip, { workflowID: `trip-${destination}` })(destination);
console.log('Booked:', await run.getResult());
await inbox.close();
await DBOS.shutdown();
