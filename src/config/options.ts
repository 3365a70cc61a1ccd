import type { IncomingHttpHeaders } from 'node:http';

/** The part of a pino logger that the inbox uses. */
export type Logger = Record<'debug' | 'info' | 'warn' | 'error', (fields: object, message: string) => void>;

/** A push that has passed the built-in checks. */
export interface PushToVerify {
  agent: string;
  webhookId: string;
  headers: IncomingHttpHeaders;
  /** The bytes as they were sent, before any decompression. */
  body: Buffer;
}

/** An HTTP request that is about to go to an agent's own origin. */
export interface CallToAuthorize {
  agent: string;
  /** Absent for the card, and for a message that starts a task. */
  taskId?: string;
  /** The HTTP method. */
  method: string;
  url: string;
  body?: string;
}

/** Each option defaults to the setting named beside it, from the environment or from `.env`. */
export interface InboxOptions {
  /** `REDIS_URL`. Without one, an embedded server keeps its data in `dataDir`. */
  redis?: string;
  /** `REDIS_CA_FILE`: the certificate authority of a Redis with a private one. */
  redisCaFile?: string;
  /** `REDIS_SENTINEL_PASSWORD`, if the sentinels have one. */
  redisSentinelPassword?: string;
  /** `INBOX_REPLICA_WAIT_MS`: how long Redis's replicas, if it has any, may take to confirm a write. 0 never waits. */
  replicaWaitMs?: number;
  /** `INBOX_KEY_PREFIX`. Inboxes with different prefixes can share a Redis. */
  keyPrefix?: string;
  /** `INBOX_PARTITIONS`. Fixed at first start. More spread over more workers, and batch less. */
  partitions?: number;
  /** `INBOX_DATA_DIR`. */
  dataDir?: string;
  /** `PUBLIC_URL`: where agents reach the webhook routes. */
  publicUrl?: string;
  /** `INBOX_SECRET`: encrypts stored secrets. Every process of one inbox needs the same. */
  secret?: string;
  /** `INBOX_PREVIOUS_SECRET`: still opens stored secrets during a rotation. */
  previousSecret?: string;
  /** `INBOX_MAX_BODY_BYTES`: the largest push, and the largest body of a call to the API. */
  maxBodyBytes?: number;
  /** `INBOX_MAX_RESULT_BYTES`: the largest answer from an agent, and the largest linked file. */
  maxResultBytes?: number;
  /** `INBOX_RATE_LIMIT`: pushes a second, for each webhook and process. 0 is off. */
  rateLimit?: number;
  /** `INBOX_RETENTION_DAYS`: how long a task is kept after its end. */
  retentionDays?: number;
  /** `INBOX_AGENT_TIMEOUT_MS`: how long an agent may take to answer a call. */
  agentTimeoutMs?: number;
  /** `INBOX_ANSWER_TIMEOUT_MS`: how long a send's call stays open, for an agent that blocks until it is done. */
  answerTimeoutMs?: number;
  /** `INBOX_MAX_STREAMS`: how many streams this process keeps open. Tasks beyond that are polled. */
  maxStreams?: number;
  /** `INBOX_PACK_AFTER_MS`: how long an ended task rests before it is compressed. */
  packAfterMs?: number;
  /** `INBOX_ARCHIVE_URL`: `file:///folder` or `s3://bucket/prefix`. Packed tasks and large files go there, and are read from there. */
  archiveUrl?: string;
  /** `INBOX_PROXY_URL`: a proxy for calls to agents, token endpoints, JWKS and callbacks. `NO_PROXY` applies. */
  proxyUrl?: string;
  /** `LOG_LEVEL`. Has no effect on your own `logger`. */
  logLevel?: 'debug' | 'info' | 'warn' | 'error' | 'silent';
  logger?: Logger;
  /** A check of your own, such as a vendor's HMAC, run after the built-in ones. False answers 401; a throw, 503. */
  verify?: (push: PushToVerify) => boolean | Promise<boolean>;
  /** Gives further headers for each call to an agent, such as a signature or a cloud identity's token. */
  authorize?: (
    call: CallToAuthorize,
  ) => Record<string, string> | undefined | Promise<Record<string, string> | undefined>;
}

export interface RetryOptions {
  /** Tries in all, the first included. Default 100, which takes about a day. */
  attempts?: number;
  /** The first pause. Each is twice the last, up to 15 minutes. Default 1 s. */
  delayMs?: number;
}
