// The servers of the matrix, and what each cannot do. Their versions are pinned in the lock files under servers/.
import { go, java, langgraph, node, python, type Program } from './programs.js';

/** Each limit holds its reason, which the names of the tests repeat. The scenes then expect what happens instead. */
interface Limits {
  /** It sends no push to the inbox, so its tasks are streamed or polled. */
  noPush?: string;
  /** It answers a request that names no city as if it named Paris. */
  noQuestion?: string;
  /** A task whose model reports a failure stays `working`, and only a deadline tells. */
  hidesFailure?: string;
  /** A task whose model or executor throws stays `working`, and only a deadline tells. */
  hidesCrash?: string;
  /** A cancel gets an error, and the task goes on. */
  refusesCancel?: string;
  /** A cancel gets no error, and the task goes on. */
  ignoresCancel?: string;
  /** A send is answered only at the task's end, so there is an id to cancel by only once the inbox knows that. */
  blocks?: string;
  /** Its `GetTask` lacks the answer, so the inbox's record stays unconfirmed. */
  forgetsAnswer?: string;
  /** It is on A2A 1.0, but a task cannot be found by `ListTasks`. */
  noList?: string;
  /** Its history holds each question twice, whoever the client is. */
  repeatsQuestion?: string;
  /** Its scenes run in turn, since they would only wait for each other. */
  oneAtATime?: string;
  /** Its answers end in a line break, which the inbox keeps. */
  addsLineBreak?: string;
}

export interface Server {
  program: Program;
  protocol: '0.3' | '1.0';
  /** Its card lists only HTTP+JSON. The others are called by JSON-RPC. */
  isRest?: boolean;
  /** The path of its card, where the base URL does not lead to it. */
  cardPath?: string;
  /** What it says of a task that fails for want of seats, where that is not just "No seats". */
  failure?: RegExp;
  /** Its question, where that is not just "Which city?". */
  question?: RegExp;
  limits: Limits;
}

const noPush = 'its card offers no push';
const hidesCrash = 'it leaves the task working when the executor throws';

const agentFramework = { noPush, noQuestion: 'its executor never asks for input' };
const strandsPython = {
  protocol: '0.3',
  failure: /^Agent execution failed$/,
  question: /^(Agent requires input:\n- city: )?Which city\?$/,
} as const;

export const SERVERS: Record<string, Server> = {
  fasta2a: {
    program: python('fasta2a', 'fasta2a_server.py'),
    protocol: '1.0',
    failure: /^$/,
    limits: {
      noPush,
      noQuestion: 'its worker for Pydantic AI never asks for input',
      ignoresCancel: 'its worker for Pydantic AI does nothing on a cancel',
      noList: 'it answers ListTasks as unsupported',
      oneAtATime: 'its worker runs one task at a time, and a send waits for it',
    },
  },
  python: { program: python('python', 'sdk_server.py'), protocol: '1.0', limits: {} },
  'python-rest': {
    program: python('python', 'sdk_server.py', '--rest'),
    protocol: '1.0',
    isRest: true,
    limits: {},
  },
  'python-0.3': {
    program: python('python-0.3', 'sdk_0_3_server.py'),
    protocol: '0.3',
    limits: { hidesCrash },
  },
  'python-0.3-rest': {
    program: python('python-0.3', 'sdk_0_3_server.py', '--rest'),
    protocol: '0.3',
    isRest: true,
    limits: { hidesCrash },
  },
  'python-0.3-no-push': {
    program: python('python-0.3', 'sdk_0_3_server.py', '--no-push'),
    protocol: '0.3',
    limits: { noPush, hidesCrash },
  },
  go: { program: go(), protocol: '1.0', limits: {} },
  'go-rest': { program: go('--rest'), protocol: '1.0', isRest: true, limits: {} },
  java: {
    program: java(),
    protocol: '0.3',
    limits: { noPush: 'it takes a webhook, and never calls it for a plain send', hidesCrash },
  },
  'adk-python': {
    program: python('adk-python', 'adk_server.py'),
    protocol: '1.0',
    limits: { noPush, repeatsQuestion: 'it sends a question as progress first' },
  },
  langgraph: {
    program: langgraph(),
    protocol: '1.0',
    // LangGraph makes this id from the graph's name, "travel".
    cardPath: '/a2a/2c0e459c-1e4e-59de-a004-069bf526cbcd/.well-known/agent-card.json',
    limits: {
      noPush,
      blocks: 'it answers a send only when the run ends',
      forgetsAnswer: 'its GetTask has no artifacts',
    },
  },
  'agent-framework': {
    program: python('agent-framework', 'agent_framework_server.py'),
    protocol: '1.0',
    limits: agentFramework,
  },
  'agent-framework-stream': {
    program: python('agent-framework', 'agent_framework_server.py', '--stream'),
    protocol: '1.0',
    limits: agentFramework,
  },
  'strands-python': {
    ...strandsPython,
    program: python('strands-python', 'strands_server.py'),
    limits: { noPush, addsLineBreak: 'it ends each block of text with a line break' },
  },
  'strands-python-stream': {
    ...strandsPython,
    program: python('strands-python', 'strands_server.py', '--stream'),
    limits: { noPush },
  },
  'adk-js': {
    program: node('adk.js'),
    protocol: '0.3',
    limits: { noPush, refusesCancel: 'its executor does not support a cancel' },
  },
  mastra: {
    program: node('mastra.js'),
    protocol: '0.3',
    cardPath: '/api/.well-known/travel/agent-card.json',
    failure: /^Handler failed: No seats$/,
    limits: { noPush: 'it pushes to no private address' },
  },
  'strands-js': {
    program: node('strands.js'),
    protocol: '0.3',
    limits: {
      noPush,
      noQuestion: 'its executor never asks for input',
      hidesFailure: 'it leaves the task working when the model throws',
      hidesCrash: 'it leaves the task working when the model throws',
      refusesCancel: 'its executor does not support a cancel',
    },
  },
};
