import type { Command } from 'commander';
import type { AgentRecord, WebhookCredentials } from '../../agents/types.js';
import { note, print, printJson, printPage } from '../output.js';
import { pair, wholeNumber, withInbox, withJsonFlag, withListFlags, type ListFlags } from '../session.js';

interface AgentFlags {
  json?: boolean;
  header?: Record<string, string>;
  jwksUrl?: string;
  issuer?: string;
  audience?: string;
  withoutToken?: boolean;
  pollAfterMs?: number;
  deadlineMs?: number;
  inputDeadlineMs?: number;
}

function polledShare({ stats: { endings } }: AgentRecord): string | undefined {
  const all = endings.push + endings.response + endings.poll;
  return all === 0 ? undefined : `${Math.round((100 * endings.poll) / all)}%`;
}

export function addAgents(program: Command): void {
  const agents = program.command('agents').description('list, set and delete agents');

  withListFlags(agents.command('list', { isDefault: true }).description('list agents')).action(
    ({ json, ...page }: ListFlags) =>
      withInbox(async (inbox) =>
        printPage(
          await inbox.agents.list(page),
          json,
          'No agents yet. Add one: a2a-inbox agents set <name> [url]',
          {
            NAME: ({ name }) => name,
            URL: ({ url }) => url,
            'LAST PUSH': ({ stats }) => stats.lastPushAt,
            REJECTED: ({ stats }) => stats.pushes.rejected,
            'ENDS FOUND BY POLLING': polledShare,
          },
        ),
      ),
  );

  withJsonFlag(
    agents
      .command('set <name> [url]')
      .alias('add')
      .description('create an agent, or replace its whole configuration'),
  )
    .option('--header <name:value>', 'a header for calls to the agent; may be repeated', pair)
    .option('--jwks-url <url>', 'require a JWT on each push, signed with one of these keys')
    .option('--issuer <iss>', "the JWT's issuer")
    .option('--audience <aud>', "the JWT's audience")
    .option('--without-token', 'accept a JWT alone, with no audience')
    .option('--poll-after-ms <ms>', 'poll a task after this much silence', wholeNumber)
    .option('--deadline-ms <ms>', 'how long the agent may work in one turn', wholeNumber)
    .option('--input-deadline-ms <ms>', 'how long a question may wait', wholeNumber)
    .action((name: string, url: string | undefined, flags: AgentFlags) =>
      withInbox(async (inbox) => {
        const { json, header: headers, jwksUrl, issuer, audience, withoutToken, ...timing } = flags;
        const jwt =
          (jwksUrl ?? issuer ?? audience ?? withoutToken)
            ? { jwksUrl: jwksUrl as string, issuer, audience, withoutToken }
            : undefined;
        const agent = await inbox.agents.set(name, { url, headers, jwt, ...timing });
        if (json) printJson(agent);
        else print(`Saved the agent "${name}". Next: a2a-inbox ${url ? 'check' : 'webhooks create'} ${name}`);
      }),
    );

  agents
    .command('delete <name>')
    .description('delete an agent and revoke its webhooks')
    .action((name: string) =>
      withInbox(async (inbox) => {
        await inbox.agents.delete(name);
        print(`Deleted the agent "${name}".`);
      }),
    );
}

function printCredentials(
  webhook: WebhookCredentials,
  { json, legacy }: { json?: boolean; legacy?: boolean },
): void {
  if (json) return printJson(webhook);
  note('Give this to the agent as its push notification config. The token is not shown again.');
  printJson(legacy ? webhook.legacyPushNotificationConfig : webhook.pushNotificationConfig);
}

export function addWebhooks(program: Command): void {
  const webhooks = program.command('webhooks').description('list, create, rotate and revoke webhooks');
  const showingConfig = (command: Command): Command =>
    withJsonFlag(command).option('--legacy', 'print the config in the form of A2A 0.3');

  withListFlags(
    webhooks.command('list <agent>', { isDefault: true }).description("list an agent's webhooks"),
  ).action((agent: string, { json, ...page }: ListFlags) =>
    withInbox(async (inbox) =>
      printPage(
        await inbox.webhooks.list(agent, page),
        json,
        `No webhooks yet. Make one: a2a-inbox webhooks create ${agent}`,
        {
          ID: ({ id }) => id,
          SCOPE: ({ scope }) => scope,
          TASK: ({ taskId }) => taskId,
          CREATED: ({ createdAt }) => createdAt,
        },
      ),
    ),
  );

  showingConfig(webhooks.command('create <agent>').description('make a webhook'))
    .option('--scope <scope>', 'task: binds to its first task (default); agent: takes any task')
    .action((agent: string, flags: { scope?: 'task' | 'agent'; json?: boolean }) =>
      withInbox(async (inbox) =>
        printCredentials(await inbox.webhooks.create(agent, { scope: flags.scope }), flags),
      ),
    );

  showingConfig(webhooks.command('rotate <id>').description('make a new token'))
    .option('--overlap-ms <ms>', 'how long the old one stays valid (default: a day)', wholeNumber)
    .action((id: string, flags: { overlapMs?: number; json?: boolean }) =>
      withInbox(async (inbox) =>
        printCredentials(await inbox.webhooks.rotate(id, { overlapMs: flags.overlapMs }), flags),
      ),
    );

  webhooks
    .command('delete <id>')
    .alias('revoke')
    .description('revoke a webhook')
    .action((id: string) =>
      withInbox(async (inbox) => {
        await inbox.webhooks.delete(id);
        print(`Revoked ${id}.`);
      }),
    );
}
