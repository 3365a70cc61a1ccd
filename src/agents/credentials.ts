// Every credential for calling an agent, and how each is kept encrypted.
import type { AgentConfig, OAuth2Config } from '../config/agent.js';
import type { Write } from '../redis/connection/database.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import type { RequestRef } from '../redis/stores/requests.js';
import type { Runtime } from '../runtime.js';
import type { InboxError } from '../support/errors.js';
import { fingerprint } from '../support/ids.js';
import { compact, lowerCased } from '../support/objects.js';
import { agentOf, requestSubject } from '../tasks/arrival.js';
import type { Head } from '../tasks/head.js';

type HeaderMap = Record<string, string>;

/** What every call about a task must bring: its own credentials, and the terms that it was begun under. */
export interface Access {
  headers?: HeaderMap;
  /** The session that its agent has put it in. */
  session?: HeaderMap;
  extensions?: string[];
  tenant?: string;
  /** The fingerprint of a request's `headers`, once the task's have replaced them. */
  replacedHeaders?: string;
}

const agentOwner = (name: string): string => `agent ${name}`;
const clientOwner = (name: string): string => `the OAuth client of agent ${name}`;

export function headersOf({ secrets }: Runtime, { name, headers }: StoredAgent): HeaderMap {
  return headers ? (JSON.parse(secrets.decrypt(headers.encrypted, agentOwner(name))) as HeaderMap) : {};
}

export function oauth2Of({ secrets }: Runtime, { name, oauth2 }: StoredAgent): OAuth2Config | undefined {
  if (!oauth2) return undefined;
  const { encryptedSecret, ...rest } = oauth2;
  return { ...rest, clientSecret: secrets.decrypt(encryptedSecret, clientOwner(name)) };
}

export function encryptCredentials(
  { secrets }: Runtime,
  name: string,
  { headers = {}, oauth2 }: AgentConfig,
): Pick<StoredAgent, 'headers' | 'oauth2'> {
  const names = Object.keys(headers);
  const seal = ({ clientSecret, ...rest }: OAuth2Config): StoredAgent['oauth2'] => ({
    ...rest,
    encryptedSecret: secrets.encrypt(clientSecret, clientOwner(name)),
  });
  return {
    headers:
      names.length > 0
        ? { names, encrypted: secrets.encrypt(JSON.stringify(headers), agentOwner(name)) }
        : undefined,
    oauth2: oauth2 && seal(oauth2),
  };
}

/** Access is kept under the subject of the task, or of the request that began it. */
export async function readAccess({ store, secrets }: Runtime, subject: string): Promise<Access | undefined> {
  const encrypted = await store.access.get(subject);
  return encrypted === undefined ? undefined : (JSON.parse(secrets.decrypt(encrypted, subject)) as Access);
}

/** Names a task's own credentials without giving them away. Tasks that use the agent's share the empty name. */
export function credentialsId({ headers = {} }: Access = {}): string {
  return Object.keys(headers).length === 0 ? '' : fingerprint(lowerCased(headers));
}

export async function credentialsOfRequest(
  runtime: Runtime,
  { agent, messageId }: RequestRef,
): Promise<string> {
  // Credentials that cannot be decrypted fail their own send, and must not stop the queue before it gets there.
  const access = await readAccess(runtime, requestSubject(agent, messageId)).catch((error: unknown) =>
    (error as Partial<InboxError>).code === 'wrong_secret' ? undefined : Promise.reject(error),
  );
  return credentialsId(access);
}

export async function accessOf(runtime: Runtime, subject: string, head: Head | undefined): Promise<Access> {
  const messageId = head?.task?.messageId;
  const subjects =
    messageId === undefined ? [subject] : [requestSubject(agentOf(subject), messageId), subject];
  const layers = await Promise.all(subjects.map((each) => readAccess(runtime, each)));
  return Object.assign({}, ...layers) as Access;
}

/** The write that sets the fields that are given. It can go with another, and fails if the access has changed meanwhile. */
export async function accessWrite(
  { store, secrets }: Runtime,
  subject: string,
  given: Access,
): Promise<Write> {
  const fields = compact(given);
  if (Object.keys(fields).length === 0) return { guards: [], commands: [] };
  const current = await store.access.get(subject);
  const earlier = current && (JSON.parse(secrets.decrypt(current, subject)) as Access);
  const next = secrets.encrypt(JSON.stringify({ ...earlier, ...fields }), subject);
  return store.access.replacing(subject, current, next);
}

export async function storeAccess(runtime: Runtime, subject: string, given: Access): Promise<void> {
  const { db } = runtime.store;
  for (;;) {
    const { guards, commands } = await accessWrite(runtime, subject, given);
    if (commands.length === 0 || (await db.write(db.registry, commands, guards))) return;
  }
}

/** Puts every agent's and task's credentials under the current INBOX_SECRET. */
export async function reencryptCredentials(runtime: Runtime): Promise<void> {
  const { store, secrets } = runtime;
  for await (const name of store.agents.ids()) {
    await store.agents.update(name, (agent) => {
      const plain = agent && { headers: headersOf(runtime, agent), oauth2: oauth2Of(runtime, agent) };
      return agent && plain && { next: { ...agent, ...encryptCredentials(runtime, name, plain) } };
    });
  }
  for await (const subject of store.access.ids())
    await store.access.update(subject, (current) =>
      current ? { next: secrets.encrypt(secrets.decrypt(current, subject), subject) } : undefined,
    );
}
