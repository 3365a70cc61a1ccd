// Customers, who use the HTTP API with keys of their own, change those keys, and try what they must not be able to do.
import { setTimeout as sleep } from 'node:timers/promises';
import { request } from 'undici';
import { defer } from '../../test/support/cleanup.js';
import { all, API_TOKEN } from '../../test/support/inbox.js';
import { until } from '../../test/support/until.js';
import type { Fleet } from './fleet.js';
import { orderOf, type Order } from './orders.js';
import { seeded } from './random.js';
import { VENDOR, type Job, type Vendor } from './vendor.js';

const NAMES = ['acme', 'globex', 'initech'];
const ORDER_EVERY_MS = 1200;
const ORDERS_PER_KEY = 3;
const PATIENCE_MS = 2500;
/** The docs' promise: a revocation holds in every process within this time. */
const REVOKED_WITHIN_MS = 5000;
const TASKS = `/v1/agents/${VENDOR}/tasks`;

interface Key {
  id: string;
  token: string;
}

/** The status is 0 if no answer came. */
interface Answer {
  status: number;
  body?: any;
}

export interface Access {
  leaked: string[];
  wrongKey: string[];
  counts: { revokedKeys: number; revokedKeysRefused: number; othersTasksRefused: number };
}

export interface Customers {
  /** Those that the inbox has accepted. */
  orders: Order[];
  access: Access;
  /** Places the orders in hand, and no more. */
  finish(): Promise<unknown>;
  /** Once all work is done: tries each revoked key at each process, and reads all that each customer can list. */
  checkAll(): Promise<void>;
}

async function callAt(
  origin: string,
  token: string,
  method: string,
  path: string,
  body?: object,
): Promise<Answer> {
  try {
    const response = await request(origin + path, {
      method,
      headers: { authorization: `Bearer ${token}`, ...(body && { 'content-type': 'application/json' }) },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const text = await response.body.text();
    return { status: response.statusCode, body: text && JSON.parse(text) };
  } catch {
    return { status: 0 };
  }
}

const mayPass = ({ status }: Answer): boolean => status === 0 || status === 503;
const sendOf = (job: Job): object => ({ text: JSON.stringify(job), messageId: job.id });
const isOwn = (customer: string, id: string): boolean => id.startsWith(`${customer}-`);

/** All customers use the same group ids, which must not clash. */
function callFor({ name, jobs, group }: Order, number: number): [method: string, path: string, body: object] {
  if (!group) return ['POST', `/v1/agents/${VENDOR}/messages`, { ...sendOf(jobs[0] as Job), queue: true }];
  const members = Object.fromEntries(jobs.map((job) => [job.id, { agent: VENDOR, ...sendOf(job) }]));
  return ['PUT', `/v1/groups/order-${number}`, { ...group, members, data: name }];
}

export function startCustomers(fleet: Fleet, vendor: Vendor, { seed }: { seed: number }): Customers {
  const random = seeded(seed, 'customers');
  const orders: Order[] = [];
  const keys = new Map<string, Key>();
  const revoked: (Key & { at: number })[] = [];
  const counts = { revokedKeys: 0, revokedKeysRefused: 0, othersTasksRefused: 0 };
  const { leaked, wrongKey }: Access = { leaked: [], wrongKey: [], counts };
  let state: 'running' | 'finishing' | 'dropped' = 'running';

  const call = (token: string, method: string, path: string, body?: object): Promise<Answer> =>
    callAt(random.pick(fleet.apiUrls()), token, method, path, body);
  /** Repeats a call until the inbox has answered it for good. */
  const insist = (...args: Parameters<typeof call>): Promise<Answer> =>
    until(async () => {
      const answer = await call(...args);
      return (!mayPass(answer) || state === 'dropped') && answer;
    });
  function succeeded(answer: Answer, what: string): boolean {
    const isFine = answer.status >= 200 && answer.status < 300;
    if (!isFine && !mayPass(answer)) wrongKey.push(`${what} got ${answer.status}: ${answer.body?.detail}`);
    return isFine;
  }

  async function changeKey(customer: string): Promise<void> {
    const old = keys.get(customer);
    const options = { name: customer, can: ['read', 'send'], labels: { customer } };
    const made = await insist(API_TOKEN, 'POST', '/v1/keys', options);
    if (!succeeded(made, `A new key for ${customer}`)) return;
    keys.set(customer, made.body);
    if (!old) return;
    const answer = await insist(API_TOKEN, 'DELETE', `/v1/keys/${old.id}`);
    // A 404 says that an earlier try has revoked it.
    if (answer.status === 404 || succeeded(answer, `Revoking ${old.id}`))
      counts.revokedKeys = revoked.push({ ...old, at: performance.now() });
  }

  async function tryRevoked(key: Key, origin: string = random.pick(fleet.apiUrls())): Promise<boolean> {
    const answer = await callAt(origin, key.token, 'GET', '/v1/keys/current');
    if (answer.status === 401) counts.revokedKeysRefused += 1;
    else if (!mayPass(answer)) wrongKey.push(`${key.id} is revoked, and got ${answer.status}`);
    return !mayPass(answer);
  }

  async function pry(customer: string, { token }: Key): Promise<void> {
    // The newest are those whose labels may still be on their way to their records.
    const other = [...vendor.tasks.keys()].findLast((id) => !isOwn(customer, id));
    if (other) {
      const path = `${TASKS}/${other}${random.pick(['', '/events', '/result', '/files/0'])}`;
      const answer = await call(token, 'GET', path);
      if (answer.status === 404) counts.othersTasksRefused += 1;
      else if (!mayPass(answer)) leaked.push(`${customer} got ${answer.status} for ${path}`);
    }
    const list = random.pick(['tasks', 'groups']);
    const answer = await call(token, 'GET', `/v1/${list}?content=false&limit=5`);
    if (!succeeded(answer, `${customer}'s list of ${list}`)) return;
    for (const { taskId, data } of answer.body.items)
      if (!isOwn(customer, taskId ?? data)) leaked.push(`${customer} listed ${taskId ?? data}`);
  }

  async function act(customer: string, place: number): Promise<void> {
    for (let number = 0; state === 'running'; number += 1) {
      if (number % ORDERS_PER_KEY === 0) await changeKey(customer);
      const key = keys.get(customer) as Key;
      const order = orderOf(customer, place, number);
      if (succeeded(await insist(key.token, ...callFor(order, number)), order.name)) orders.push(order);
      // The last few are those that a failover could bring back.
      const due = revoked.filter(({ at }) => performance.now() - at > REVOKED_WITHIN_MS).slice(-6);
      await Promise.all([pry(customer, key), due[0] && tryRevoked(random.pick(due)), sleep(ORDER_EVERY_MS)]);
    }
  }

  async function checkList(customer: string, list: string, wanted: string[]): Promise<void> {
    const { token } = keys.get(customer) as Key;
    const items = await all(async (cursor?: string) => {
      const after = cursor ? `&cursor=${encodeURIComponent(cursor)}` : '';
      return (await insist(token, 'GET', `/v1/${list}?content=false${after}`)).body;
    });
    const listed = new Set<string>(items.map(({ taskId, data }) => taskId ?? data));
    for (const id of listed) if (!isOwn(customer, id)) leaked.push(`${customer} listed ${id}`);
    for (const id of wanted)
      if (isOwn(customer, id) && !listed.has(id)) wrongKey.push(`${customer} cannot list its own ${id}`);
  }

  async function checkAll(): Promise<void> {
    await sleep(Math.max(0, (revoked.at(-1)?.at ?? 0) + REVOKED_WITHIN_MS - performance.now()));
    for (const key of revoked)
      for (const origin of fleet.apiUrls()) await until(() => tryRevoked(key, origin));
    const groups = orders.flatMap(({ name, group }) => (group ? name : []));
    for (const customer of NAMES) {
      await checkList(customer, 'tasks', [...vendor.tasks.keys()]);
      await checkList(customer, 'groups', groups);
    }
  }

  const acting = Promise.all(NAMES.map(act));
  defer(() => ((state = 'dropped'), acting.catch(() => {})));
  return {
    orders,
    access: { leaked, wrongKey, counts },
    finish: () => ((state = 'finishing'), acting),
    checkAll,
  };
}
