export { fakeAgent, type FakeAgent, type FakeAgentOptions } from './testing/fake-agent.js';
export { deliver, fakeEvent } from './testing/fake-event.js';
export type { FakeTask, Script } from './testing/fake-task.js';
export { testInbox, type TestInbox } from './testing/test-inbox.js';
