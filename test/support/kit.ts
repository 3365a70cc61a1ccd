// The package's own test kit, closed when the test ends.
import { fakeAgent, testInbox } from '../../src/testing.js';
import { defer } from './cleanup.js';

export async function startFakeAgent(script, options?) {
  const agent = await fakeAgent(script, options);
  defer(agent.close);
  return agent;
}

/** An inbox that knows the agent as `travel`. */
export async function startKit(script, agentOptions?, inboxOptions?) {
  const [inbox, agent] = await Promise.all([
    testInbox({ logLevel: 'silent', ...inboxOptions }),
    startFakeAgent(script, agentOptions),
  ]);
  defer(() => inbox.close());
  await inbox.agents.set('travel', { url: agent.url });
  return { inbox, agent };
}

export const bookFlight = async (task) => `Flight to ${await task.ask('Which city?')}`;
