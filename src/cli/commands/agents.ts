import type { Command } from 'commander';
import type { AgentRecord, WebhookCredentials, WebhookOptions } from '../../agents/types.js';
import {
  addressOf,
  type AgentConfig,
  type Endpoint,
  type JwtConfig,
  type OAuth2Config,
} from '../../config/agent.js';
import { compact } from '../../support/objects.js';
import type { Labels } from '../../tasks/records.js';
import { note, print, printJson, printPage } from '../output.js';
import {
  pair,
  wholeNumber,
  withCleared,
  withInbox,
  withJsonFlag,
  withListFlags,
  withTermsFlags,
  type ListFlags,
} from '../session.js';

interface AgentFlags
  extends
    Omit<AgentConfig, 'endpoint'>,
    Partial<JwtConfig>,
    Partial<Omit<OAuth2Config, 'audience'>>,
    Omit<Endpoint, 'url' | 'version'> {
  json?: boolean;
  header?: Record<string, string>;
  endpoint?: string;
  a2aVersion?: Endpoint['version'];
  tokenAudience?: string;
  tokenParam?: Record<string, string>;
  clear?: string[];
}

/** Undefined if no flag of the group was given. */
function group(fields: object): object | undefined {
  return Object.keys(compact(fields)).length > 0 ? compact(fields) : undefined;
}

function configOf(flags: AgentFlags): object {
  const {
    json: _json,
    clear: _clear,
    header: headers,
    jwksUrl,
    issuer,
    audience,
    withoutToken,
    ...others
  } = flags;
  const {
    endpoint,
    binding,
    a2aVersion,
    tenant,
    tokenUrl,
    clientId,
    clientSecret,
    scopes,
    tokenAudience,
    tokenParam,
    ...plain
  } = others;
  return {
    ...plain,
    headers,
    jwt: group({ jwksUrl, issuer, audience, withoutToken }),
    endpoint: group({ url: endpoint, binding, version: a2aVersion, tenant }),
    oauth2: group({ tokenUrl, clientId, clientSecret, scopes, audience: tokenAudience, params: tokenParam }),
  };
}

function withConfigFlags(command: Command): Command {
  return withJsonFlag(command)
    .option('--header <name:value>', 'a header for calls to the agent; may be repeated', pair)
    .option('--endpoint <url>', 'call this, whatever the card says')
    .option('--binding <binding>', "the endpoint's: JSONRPC (default) or HTTP+JSON")
    .option('--a2a-version <version>', "the endpoint's: 1.0 or 0.3")
    .option('--tenant <tenant>', "the endpoint's tenant")
    .option('--extensions <uri...>', 'extensions that every call names')
    .option('--token-url <url>', 'get OAuth 2.0 tokens here, with client credentials')
    .option('--client-id <id>', "the OAuth client's id")
    .option('--client-secret <secret>', "the OAuth client's secret")
    .option('--scopes <scope...>', "the tokens' scopes")
    .option('--token-audience <aud>', "the tokens' audience")
    .option('--token-param <name:value>', 'another field for the token request; may be repeated', pair)
    .option('--jwks-url <url>', 'require a JWT on each push, signed with one of these keys')
    .option('--issuer <iss>', "the JWT's issuer")
    .option('--audience <aud>', "the JWT's audience")
    .option('--without-token', 'accept a JWT alone, with no audience')
    .option('--updates <how>', 'auto (default), push, stream or poll')
    .option('--poll-after-ms <ms>', 'poll a task after this much silence', wholeNumber)
    .option('--deadline-ms <ms>', 'how long the agent may work in one turn', wholeNumber)
    .option('--input-deadline-ms <ms>', 'how long a question may wait', wholeNumber)
    .option('--max-open-tasks <count>', 'queued sends wait while this many tasks are open', wholeNumber)
    .option('--max-sends-per-second <rate>', 'for queued sends', Number)
    .option('--max-turns <count>', 'refuse a reply past this many in one task', wholeNumber);
}

function polledShare({ stats: { endings } }: AgentRecord): string | undefined {
  const all = endings.push + endings.response + endings.poll + endings.stream;
  return all === 0 ? undefined : `${Math.round((100 * endings.poll) / all)}%`;
}

export function addAgents(program: Command): void {
  const agents = program.command('agents').description('list, set, update and delete agents');

  withListFlags(agents.command('list', { isDefault: true }).description('list agents')).action(
    ({ json, ...page }: ListFlags) =>
      withInbox(async (inbox) =>
        printPage(
          await inbox.agents.list(page),
          json,
          'No agents yet. Add one: a2a-inbox agents set <name> [url]',
          {
            NAME: ({ name }) => name,
            URL: addressOf,
            'LAST PUSH': ({ stats }) => stats.lastPushAt,
            REJECTED: ({ stats }) => stats.pushes.rejected,
            'ENDS FOUND BY POLLING': polledShare,
          },
        ),
      ),
  );

  withConfigFlags(
    agents.command('set <name> [url]').description('create an agent, or replace its whole configuration'),
  ).action((name: string, url: string | undefined, flags: AgentFlags) =>
    withInbox(async (inbox) => {
      const agent = await inbox.agents.set(name, { url, ...configOf(flags) });
      if (flags.json) printJson(agent);
      else
        print(
          `Saved the agent "${name}". Next: a2a-inbox ${addressOf(agent) ? 'check' : 'webhooks create'} ${name}`,
        );
    }),
  );

  withConfigFlags(agents.command('update <name> [url]').description('change only what is given'))
    .option('--clear <field...>', 'fields to remove, such as oauth2 or maxTurns')
    .action((name: string, url: string | undefined, flags: AgentFlags) =>
      withInbox(async (inbox) => {
        const agent = await inbox.agents.update(name, withCleared({ url, ...configOf(flags) }, flags.clear));
        if (flags.json) printJson(agent);
        else print(`Changed the agent "${name}".`);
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
          NAME: ({ name }) => name,
        },
      ),
    ),
  );

  withTermsFlags(showingConfig(webhooks.command('create <agent>').description('make a webhook')))
    .option('--name <name>', 'for people, to tell webhooks apart')
    .option('--scope <scope>', 'task: binds to its first task (default); agent: takes any task')
    .action(
      (
        agent: string,
        {
          json,
          legacy,
          label: labels,
          ...options
        }: WebhookOptions & { label?: Labels; json?: boolean; legacy?: boolean },
      ) =>
        withInbox(async (inbox) =>
          printCredentials(await inbox.webhooks.create(agent, { ...options, labels }), { json, legacy }),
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
    .description('revoke a webhook')
    .action((id: string) =>
      withInbox(async (inbox) => {
        await inbox.webhooks.delete(id);
        print(`Revoked ${id}.`);
      }),
    );
}
