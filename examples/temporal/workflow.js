import { condition, defineSignal, proxyActivities, setHandler } from '@temporalio/workflow';

const { startTasks } = proxyActivities({ startToCloseTimeout: '10 seconds' });

export async function trip(city) {
  let group;
  setHandler(defineSignal('ended'), (ended) => void (group = ended));
  await startTasks({
    flight: { agent: 'travel', text: `Book a flight to ${city}` },
    hotel: { agent: 'travel', text: `Book a hotel in ${city}` },
  });
  await condition(() => group !== undefined);
  const { flight, hotel } = group.members;
  return group.state === 'completed' ? `${flight.text}; ${hotel.text}` : `The booking is ${group.state}`;
}
