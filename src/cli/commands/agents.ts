import type { AgentRecord, WebhookCredentials, WebhookOptions } from '../../agents/types.js';
import { addressOf } from '../../config/agent.js';
import { compact } from '../../support/objects.js';
import type { PageOptions } from '../../support/paging.js';
import type { Labels } from '../../tasks/records.js';
import { pair, wholeNumber, withCleared, type Command } from '../command.js';
import { note, print, printJson, printPage } from '../output.js';

/** The library validates the values. */
type AgentFlags = Record<string, unknown> & { clear?: string[] };

/** Undefined if no flag of the group was given. */
function group(fields: object): object | undefined {
  return Object.keys(compact(fields)).length > 0 ? compact(fields) : undefined;
}

function configOf(flags: AgentFlags): object {
  const { jwksUrl, issuer, audience, audienceIsWebhook, withoutToken, ...notJwt } = flags;
  const { endpoint, binding, a2aVersion, tenant, ...notEndpoint } = notJwt;
  const { tokenUrl, clientId, clientSecret, scopes, tokenAudience, tokenParam, ...rest } = notEndpoint;
  const { clear: _clear, header: headers, ...plain } = rest;
  return {
    ...plain,
    headers,
    jwt: group({ jwksUrl, issuer, audience, audienceIsWebhook, withoutToken }),
    endpoint: group({ url: endpoint, binding, version: a2aVersion, tenant }),
    oauth2: group({ tokenUrl, clientId, clientSecret, scopes, audience: tokenAudience, params: tokenParam }),
  };
}

function withConfigFlags(command: Command): Command {
  return command
    .jsonFlag()
    .option('--header <name:value>', 'a header for calls to the agent; may be repeated', pair)
    .option('--endpoint <url>', 'call this, whatever the card says')
    .option('--binding <binding>', "the endpoint's: JSONRPC (default) or HTTP+JSON")
    .option('--a2a-version <version>', "the endpoint's: 1.0 or 0.3")
    .option('--tenant <tenant>', "the endpoint's tenant")
    .option('--extensions <uri...>', 'extensions that every call names')
    .option('--file-origins <origin...>', 'copy the linked files of its results from these origins')
    .option('--token-url <url>', 'get OAuth 2.0 tokens here, with client credentials')
    .option('--client-id <id>', "the OAuth client's id")
    .option('--client-secret <secret>', "the OAuth client's secret")
    .option('--scopes <scope...>', "the tokens' scopes")
    .option('--token-audience <aud>', "the tokens' audience")
    .option('--token-param <name:value>', 'another field for the token request; may be repeated', pair)
    .option('--jwks-url <url>', 'require a JWT on each push, signed with one of these keys')
    .option('--issuer <iss>', "the JWT's issuer")
    .option('--audience <aud>', "the JWT's audience")
    .option('--audience-is-webhook', "the JWT's audience is each webhook's URL, and no token is offered")
    .option('--push-to <webhook id>', 'offer this agent-scoped webhook with every send')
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

  agents
    .command('list', { isDefault: true })
    .description('list agents')
    .listFlags()
    .run(
      ({ inbox }, options: PageOptions) => inbox.agents.list(options),
      (page) =>
        printPage(page, 'No agents yet. Add one: a2a-inbox agents set <name> [url]', {
          NAME: ({ name }) => name,
          URL: addressOf,
          'LAST PUSH': ({ stats }) => stats.lastPushAt,
          REJECTED: ({ stats }) => stats.pushes.rejected,
          'ENDS FOUND BY POLLING': polledShare,
        }),
    );

  withConfigFlags(agents.command('set <name> [url]'))
    .description('create an agent, or replace its whole configuration')
    .run(
      ({ inbox }, name: string, url: string | undefined, flags: AgentFlags) =>
        inbox.agents.set(name, { url, ...configOf(flags) }),
      (agent, name: string) => {
        const next = addressOf(agent) ? 'check' : 'webhooks create';
        print(`Saved the agent "${name}". Next: a2a-inbox ${next} ${name}`);
      },
    );

  withConfigFlags(agents.command('update <name> [url]'))
    .description('change only what is given')
    .option('--clear <field...>', 'fields to remove, such as oauth2 or maxTurns')
    .run(
      ({ inbox }, name: string, url: string | undefined, flags: AgentFlags) =>
        inbox.agents.update(name, withCleared({ url, ...configOf(flags) }, flags.clear)),
      ({ name }) => print(`Changed the agent "${name}".`),
    );

  agents
    .command('delete <name>')
    .description('delete an agent and revoke its webhooks')
    .run(async ({ inbox }, name: string) => {
      await inbox.agents.delete(name);
      print(`Deleted the agent "${name}".`);
    });
}

interface WebhookFlags extends WebhookOptions {
  label?: Labels;
  legacy?: boolean;
}

function printCredentials(webhook: WebhookCredentials, _id: string, { legacy }: { legacy?: boolean }): void {
  note(
    `Give this to the agent as its push notification config.${webhook.token && ' The token is not shown again.'}`,
  );
  printJson(legacy ? webhook.legacyPushNotificationConfig : webhook.pushNotificationConfig);
}

export function addWebhooks(program: Command): void {
  const webhooks = program.command('webhooks').description('list, create, rotate and revoke webhooks');
  const showingConfig = (usage: string): Command =>
    webhooks.command(usage).jsonFlag().option('--legacy', 'print the config in the form of A2A 0.3');

  webhooks
    .command('list <agent>', { isDefault: true })
    .description("list an agent's webhooks")
    .listFlags()
    .run(
      ({ inbox }, agent: string, options: PageOptions) => inbox.webhooks.list(agent, options),
      (page, agent: string) =>
        printPage(page, `No webhooks yet. Make one: a2a-inbox webhooks create ${agent}`, {
          ID: ({ id }) => id,
          SCOPE: ({ scope }) => scope,
          TASK: ({ taskId }) => taskId,
          CREATED: ({ createdAt }) => createdAt,
          NAME: ({ name }) => name,
        }),
    );

  showingConfig('create <agent>')
    .description('make a webhook')
    .termsFlags()
    .option('--name <name>', 'for people, to tell webhooks apart')
    .option('--scope <scope>', 'task: binds to its first task (default); agent: takes any task')
    .option('--token <token>', 'one that the sender has made, in place of a new one')
    .option('--verify-by <check>', 'for a sender that takes no token: jwt or hook')
    .run(
      ({ inbox }, agent: string, { legacy: _legacy, label: labels, ...options }: WebhookFlags) =>
        inbox.webhooks.create(agent, { ...options, labels }),
      printCredentials,
    );

  showingConfig('rotate <id>')
    .description('make a new token')
    .option('--overlap-ms <ms>', 'how long the old one stays valid (default: a day)', wholeNumber)
    .option('--token <token>', 'one that the sender has made')
    .run(
      (
        { inbox },
        id: string,
        { overlapMs, token }: { overlapMs?: number; token?: string; legacy?: boolean },
      ) => inbox.webhooks.rotate(id, { overlapMs, token }),
      printCredentials,
    );

  webhooks
    .command('delete <id>')
    .description('revoke a webhook')
    .run(async ({ inbox }, id: string) => {
      await inbox.webhooks.delete(id);
      print(`Revoked ${id}.`);
    });
}
