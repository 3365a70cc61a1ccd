// Tells Redis's errors that may pass from those that would come again.
import { InboxError } from '../../support/errors.js';
import { messageOf } from '../../support/text.js';

const DAMAGE = /WRONGTYPE|is not an integer|user_script:\d+: (attempt to|bad argument|too many)/;

/** The errors that say nothing about the work that met them. Any other is a fault of that work. */
const MAY_PASS = [
  // The connection is gone, or was never made.
  /Connection is (closed|aborted|discarded)|Stream isn't writeable|max retries per request|Command aborted/,
  /Command timed out|Socket timeout|\bE(CONN[A-Z]+|PIPE|TIMEDOUT|(HOST|NET)(UNREACH|DOWN)|NOTFOUND|AI_AGAIN)\b/,
  /Connection closed while|Node is disconnected|No master node|Protocol error|max number of clients/,
  // A failover, or a slot on its way to another node.
  /\b(READONLY|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|MOVED|ASK|REDIRECT|UNBLOCKED|NOREPLICAS|EXECABORT)\b/,
  /Cluster (is|redirections)|slots cache|startup nodes|All sentinels|non local key|cluster is down|WAIT cannot be used/,
  // The server is starting, busy, full, or cannot write to its disk.
  /\b(LOADING|BUSY|NOSCRIPT|OOM|MISCONF)\b|Script killed/,
  // An operator has taken a right away. That stops all work alike, until it is given back.
  /\b(NOAUTH|WRONGPASS|NOPERM|DENIED)\b|ACL failure|user executing the script|unknown (Redis )?command/i,
];

/** Redis may quote a command's arguments, which can be an agent's content. */
const withoutArguments = (cause: string): string => cause.split(', with args')[0] as string;

export function unavailable(cause: string): InboxError {
  return new InboxError('redis_unavailable', `Redis is unavailable: ${withoutArguments(cause)}`);
}

/** Some hosted services turn commands off, and an ACL can take them away. */
export const lacksCommand = (error: unknown): boolean => /unknown command|NOPERM/.test(messageOf(error));

const mayPass = (cause: string): boolean =>
  !DAMAGE.test(cause) && MAY_PASS.some((pattern) => pattern.test(cause));

/** For an error of BullMQ's own connections, which may also be a bug and must then stay as it is. */
export const outageOr = (error: unknown): unknown =>
  mayPass(messageOf(error)) ? unavailable(messageOf(error)) : error;

/** What a failed command means to its caller: `redis_unavailable` if it is worth trying again, and else `internal`. */
export function faultOf(error: unknown, isConnected: boolean): InboxError {
  if (error instanceof InboxError) return error;
  const cause = withoutArguments(messageOf(error));
  if (DAMAGE.test(cause)) return new InboxError('internal', `The data in Redis is damaged: ${cause}`);
  if (!isConnected || mayPass(cause)) return unavailable(cause);
  // The error is not kept as the cause, since ioredis hangs the command's arguments on it.
  const fault = new InboxError('internal', `A call to Redis failed: ${cause}`);
  const frames = error instanceof Error ? error.stack?.match(/\n {4}at .*/g) : undefined;
  if (frames) fault.stack += `\nCaused by: ${cause}${frames.join('')}`;
  return fault;
}
