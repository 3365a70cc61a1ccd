// Books a flight, then a hotel and a tour side by side, and prints one summary. All its state is in the inbox, so it
// can be killed at any moment and started again: node examples/trip/app.js <agent URL> <city>...
import { createInbox, questionOf } from 'a2a-inbox';

const [url, ...cities] = process.argv.slice(2);
const inbox = await createInbox();
await inbox.agents.set('travel', { url, updates: 'poll' });

const book = (what, city) => ({ agent: 'travel', text: `Book a ${what} in ${city}` });

await inbox.subscribe('trips', {
  // A real application would show the question to a person, and reply when they have decided.
  'task.input-required': async (event) => {
    console.log(`Approving: ${questionOf(event)}`);
    await inbox.reply(event, { approve: true });
  },

  'group.ended': async ({ id, group, data: { city, flight } }) => {
    if (group.state !== 'completed') {
      const { reason } = Object.values(group.members).find(({ state }) => state === 'failed') ?? {};
      return console.log(`Trip to ${city} aborted: ${reason ?? group.state}`);
    }
    if (flight)
      return console.log(
        `Trip to ${city}: ${flight}; ${group.members.hotel.text}; ${group.members.tour.text}`,
      );

    // The event's id never changes, so a handler that runs again makes the same group and books nothing more.
    await inbox.groups.create(`stay-${id}`, {
      members: { hotel: book('hotel', city), tour: book('tour', city) },
      cancelRest: true,
      data: { city, flight: group.members.flight.text },
    });
  },
});
await inbox.startWorkers();

for (const city of cities)
  await inbox.groups.create(`flight-${city}`, { members: { flight: book('flight', city) }, data: { city } });

process.once('SIGINT', () => void inbox.close());
