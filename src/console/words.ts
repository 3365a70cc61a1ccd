// The inbox's messages name the API's fields and the command line's flags. A page has its own words for those.

const WORDS: [RegExp, string][] = [
  [/; run "a2a-inbox queue release"/, ''],
  [/its maxOpenTasks of (\d+)/, 'its limit of $1 open tasks'],
  [/its maxSendsPerSecond of ([\d.]+)/, 'its limit of $1 sends a second'],
  [/the limit without maxOpenTasks/, 'the most while it has no limit of open tasks'],
  [/its agent's maxTurns/, 'the most that its agent’s settings allow'],
  [/Give them with --header .*/, 'Edit the agent, and add them under Headers.'],
  [/; "agents update" changes them/, ', under OAuth 2.0 in the agent’s settings'],
  [
    /Send with queue: true, or use waitFor on the request: its late answer counts/,
    'Its late answer still counts',
  ],
  [/set --jwks-url/, 'set the agent’s JWKS URL'],
  [
    /longer with --timeout-ms, a simpler message, or a better --reply/,
    'a simpler message, or a better answer',
  ],
  [/Say "yes" or "no", or give approve/, 'Say yes or no'],
  [/To go on from it, use refine/, 'To go on from it, use Refine'],
  [/ Send it again yourself, with its messageId and force\./, ' Its sender must send it again.'],
  [/ To read what there is, ask for a partial result\./, ''],
  [/\bpollAfterMs\b/g, '“Poll after a silence of”'],
  [/\bfileOrigins\b/g, 'file origins'],
  [/\btokenUrl\b/g, 'token URL'],
  [/\bjwksUrl\b/g, 'JWKS URL'],
  [/\bpushTo\b/g, '“Push to”'],
];

export const inPageWords = (message: string): string =>
  WORDS.reduce((text, [theirs, ours]) => text.replace(theirs, ours), message);

/** The fields whose names do not say what the forms call them. The others, such as `fileOrigins`, only need spaces. */
const FIELDS: Record<string, string> = {
  url: 'URL',
  updates: 'how tasks are followed',
  pollAfterMs: 'silence before a poll',
  deadlineMs: 'deadline for a turn',
  inputDeadlineMs: 'deadline for an answer',
  maxOpenTasks: 'limit of open tasks',
  maxSendsPerSecond: 'sends a second',
  maxPollsPerSecond: 'polls a second',
  maxTurns: 'replies in a task',
  oauth2: 'OAuth 2.0',
  jwt: 'signed pushes',
  pushTo: 'webhook to push to',
  webhookId: 'webhook',
  retry: 'retries',
  from: 'where it starts',
};

export const fieldInPageWords = (field: string): string =>
  FIELDS[field] ?? field.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
