// Every length of time that is not a setting, in ms. A pair of `firstMs` and `maxMs` is a backoff.
// Timeouts of calls, caches and the lives of tokens run in real time. All else follows the inbox's clock.
const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

export const TIMINGS = {
  runner: {
    /** How long work stays with a process that has stopped renewing its lease. */
    leaseMs: 8 * SECOND,
    renewMs: 2 * SECOND,
    /** Signals wake a loop. It also polls, to find what a lost signal was about. Some hosts bill by the command. */
    pollMs: 10 * SECOND,
    pollWithoutSignalsMs: SECOND,
    /** Work that is due later than this needs no signal, since a poll finds it in time. */
    signalWithinMs: 9500,
    /** After a failure of Redis. */
    retry: { firstMs: 100, maxMs: SECOND },
    /** While due work cannot be done for want of Redis, its memory or the archive. */
    pause: { firstMs: 100, maxMs: 10 * SECOND },
    /** How long a loop counts as failing after one item has failed. The item is tried again within that time. */
    failingMs: 30 * SECOND,
    /** A fault that repeats is logged this often. */
    logFaultMs: 10 * SECOND,
    /** For a caller who waits for something that sends no signal. */
    wait: { firstMs: 2, maxMs: 200 },
  },
  process: {
    heartbeatMs: 3 * SECOND,
    /** A process that has sent no heartbeat for this long is taken for dead. */
    goneMs: 12 * SECOND,
    /** How long work waits before the log says that no worker runs. The application may be about to start one. */
    noWorkerMs: 2 * SECOND,
    /** When it stops: how long open HTTP requests and apply's jobs, open sends, handlers, and all together may take. */
    drainTimeoutMs: 5 * SECOND,
    sendsTimeoutMs: 9 * SECOND,
    handlersTimeoutMs: 10 * SECOND,
    closeTimeoutMs: 12 * SECOND,
  },
  redis: {
    connectTimeoutMs: 3 * SECOND,
    commandTimeoutMs: 8 * SECOND,
    /** For a command whose caller can go on without it, such as a check of readiness. */
    briefTimeoutMs: SECOND,
    metricsTimeoutMs: 2 * SECOND,
    /** How long a process waits for Redis at its start, before it goes on without. */
    startTimeoutMs: 5 * SECOND,
    reconnect: { firstMs: 50, maxMs: 500 },
    /** Long enough to spare a read for each push, short enough to bound a change whose signal was lost. */
    cacheMs: 2 * SECOND,
    /** How long a reading of the memory in use serves, with and without a `maxmemory`. */
    memoryFreshMs: 250,
    unlimitedMemoryFreshMs: SECOND,
    replicasFreshMs: 2 * SECOND,
    /** How long a silent replica is waited for. Had it been promoted, a failover would have shown by then. */
    failoverShowsMs: 5 * SECOND,
    /** The least time for which a sender, or the count of a replay, waits out a restart or a failover. */
    outageTimeoutMs: 30 * SECOND,
    embeddedCheckMs: 500,
    /** A start takes a moment, so a lock file as old as this was left by a process that died. */
    embeddedLockMs: 10 * SECOND,
    downloadTimeoutMs: 5 * MINUTE,
  },
  ingest: {
    /** How long the rest of a request whose URL or headers are too long is read and dropped. */
    lingerMs: 2000,
    /** Senders wait for our answer inside their task, some for only five seconds. */
    answerTimeoutMs: 1800,
    /** The time for the write, on top of a wait for replicas that is longer than usual. */
    writeTimeoutMs: 800,
    /** Refused pushes are recorded together this often, and their tasks are fetched at most this often. */
    recordRefusalsMs: 100,
    fetchRefusedMs: 5 * SECOND,
    /** How long a webhook's last token stays valid after a rotation, by default. */
    overlapMs: DAY,
    keysFreshMs: 10 * MINUTE,
    /** How long the last good keys serve while their server is down. A key that was withdrawn meanwhile passes too. */
    keysKeptMs: DAY,
    /** Keys are fetched at most this often. With older keys at hand, a push waits no longer for newer ones. */
    keysRefetchMs: SECOND,
    /** How old a JWT with no `exp` may be, and how far its sender's clock may be off. */
    jwtMaxAgeMs: 5 * MINUTE,
    jwtSkewMs: MINUTE,
    /** How long it is taken as shown that the application's `verify` refuses a forged push to a webhook. */
    hookCheckedMs: MINUTE,
  },
  apply: {
    /** A killed worker holds its partition until BullMQ's lock has run out and a check has seen that. */
    lockMs: 5 * SECOND,
    checkMs: SECOND,
    idleCheckMs: 3 * SECOND,
    /** How long one blocking call waits for a job. A worker that leaves a job for a second longer is replaced. */
    blockMs: 7 * SECOND,
    /** How long a worker keeps its partition for the jobs that follow its own: in all, and while none comes. */
    stayMs: 10 * SECOND,
    stayIdleMs: 2 * SECOND,
    /** A job that waited less than this has few behind it, so looking for them would only add a round trip. */
    behindMs: 20,
    /** A worker that is behind takes ever more jobs at once, as long as a batch stays this short. */
    batchMs: 100,
    /** While many chunks come, batches begin this far apart, so that a task's chunks share their writes. */
    gatherMs: 60,
    /** How long a worker remembers a task that it wrote. A slower one gains nothing, and an erased one must not linger. */
    recentMs: 10 * SECOND,
    /** How long a caller waits to see an arrival applied, and how long the proof of that is kept. */
    waitMs: 10 * SECOND,
    receiptMs: MINUTE,
    /** How long an agent's news waits in this process for room in Redis. After that it is fetched again. */
    roomWaitMs: 5 * SECOND,
    /** Between checks on a send whose answer a task's first news waits for. */
    answerCheck: { firstMs: 100, maxMs: 2 * SECOND },
    /** An agent's timestamp this far past its arrival is from a wrong clock, and one within the second is on time. */
    farAheadMs: MINUTE,
    onTimeMs: 5 * SECOND,
  },
  polls: {
    /** The first pause: with pushes, behind a stream (which can stall without breaking), and with neither. */
    withPushesMs: MINUTE,
    withStreamMs: 15 * SECOND,
    aloneMs: 2 * SECOND,
    /** Short tasks are common, so a turn's first polls come sooner. */
    quickestMs: 200,
    /** Some agents never push a crash, so a turn that relies on pushes gets one poll after this much silence. */
    earlyMs: 10 * SECOND,
    /** How long to wait for chunks that may be in flight. */
    debounceMs: 500,
    notFoundMs: 5 * SECOND,
    /** How long a task is still asked for once it is lost, and once it has ended and is not found. */
    lostForMs: DAY,
    endedForMs: 10 * MINUTE,
    /** How long a terminal event waits for the first try at confirming its result, and from that try on. */
    firstTryWaitMs: 15 * MINUTE,
    confirmWaitMs: 10 * SECOND,
    /** Between tries at confirming, while the event waits and once it has gone out. */
    confirming: { firstMs: 125, maxMs: 15 * SECOND },
    unconfirmed: { firstMs: 125, maxMs: HOUR },
    /** Between tries at a task that cannot be fetched as things stand. */
    blocked: { firstMs: 150 * SECOND, maxMs: 6 * HOUR },
    /** A `Retry-After` is checked again this often, since a change of the agent's settings ends it. */
    postponedMs: MINUTE,
  },
  streams: {
    reopen: { firstMs: 500, maxMs: 16 * SECOND },
    /** A stream that stayed open this long was a good one, even if it had nothing to say. */
    healthyMs: 30 * SECOND,
    silenceTimeoutMs: MINUTE,
  },
  agents: {
    /** For a token endpoint or a server of keys. */
    credentialsTimeoutMs: 10 * SECOND,
    /** For a token that does not say how long it lasts, and how much sooner than its end one is renewed at most. */
    tokenLifetimeMs: HOUR,
    tokenMarginMs: MINUTE,
    /** How long a card serves if it does not say, and at most. */
    cardFreshMs: MINUTE,
    cardMaxFreshMs: DAY,
    /** For a 429 that does not say how long to wait. */
    retryAfterMs: SECOND,
    registerTimeoutMs: 5 * SECOND,
    /** How often an agent that never pushes is offered a webhook all the same. */
    offerWebhookMs: 10 * MINUTE,
    /** An agent that takes this long to answer, and is then done, has ignored `returnImmediately`. */
    blockingMs: SECOND,
    /** How long it is not asked again, once it has refused `returnImmediately`. */
    rememberRefusalMs: DAY,
  },
  sends: {
    /** How long a sender has for its bookkeeping, before a worker does it. */
    graceMs: 2 * SECOND,
    /** How long a caller waits for room in Redis, and for the task's record to show the answer. */
    recordWaitMs: SECOND,
    /** Between tries at a reply to an agent that has not yet finished the turn in which it asked. */
    earlyReply: { firstMs: 25, maxMs: SECOND },
    /** How long a queued request is tried again while its agent is down or busy. */
    retryForMs: DAY,
    /** A waiting queue is woken by whatever frees it. It is also checked this often, in case a crash lost that call. */
    recheckQueueMs: 2 * MINUTE,
    /** How long a refused message waits for other sends to show whether all are refused. */
    undecidedMs: 5 * MINUTE,
    /** How long messages are kept that have all been refused with an error that may be their own fault. */
    ownFaultMs: MINUTE,
    /** How long the paused requests at the front of a queue are passed over without being read again. */
    skipMs: 5 * SECOND,
    /** Between searches for the task of an unknown request, and between tries at canceling a request's task. */
    lookup: { firstMs: 500, maxMs: HOUR },
    cancel: { firstMs: 250, maxMs: 15 * MINUTE },
    /** How long either goes on. */
    pursueForMs: DAY,
    /** A search takes in tasks from this long before the send, in case the agent's clock is behind. */
    lookupSkewMs: 5 * MINUTE,
  },
  breaker: {
    probes: { firstMs: 500, maxMs: 15 * SECOND },
    /** An endpoint that answers costs little to ask, and new events should not wait long behind refused ones. */
    refusalsMaxMs: SECOND,
    /** The longest that the other side can make us wait with `Retry-After`. */
    retryAfterMaxMs: 15 * MINUTE,
    /** Longer than a queued send is kept waiting. */
    forgetMs: 2 * DAY,
  },
  delivery: {
    /** Stop a run after this long and save its progress, so that a crash repeats little work. */
    runMs: 50,
    retryMaxMs: 15 * MINUTE,
    retryAfterMaxMs: DAY,
    callbackTimeoutMs: 15 * SECOND,
    /** After an event could not be read, or Redis did not know the subscriber. */
    rereadMs: SECOND,
    /** A lane that was left for a process with its handler is claimed again after this long, even if none has come. */
    leftMs: MINUTE,
    /** How far the events of an agent that has few go ahead at a subscriber that is behind. */
    headStartMs: MINUTE,
    /** The least time between two writes of a subscriber's health. */
    saveHealthMs: 100,
    /** A registration this young may still be on its way to the partitions. */
    registeringMs: 2 * SECOND,
    /** How long a process that missed a subscriber's deletion can still tell it from a loss of data. */
    deletionKeptMs: 30 * DAY,
    /** While a replay waits for its open lanes. */
    replayWait: { firstMs: 10, maxMs: 2 * SECOND },
    /** How much later an event's time may be than the last change of its subject, after a wrong clock. */
    replaySkewMs: HOUR,
  },
  keys: {
    /** How long a key for one task lasts, unless its maker says. */
    taskKeyMs: 15 * MINUTE,
    /** How often an open stream or wait checks that its key still holds. The cache can add two seconds. */
    recheckMs: SECOND,
  },

  check: {
    /** Much sooner than the inbox would poll, so that an end that is never pushed shows quickly. */
    askAfterMs: 2 * SECOND,
    /** How long the last push may trail the agent's own answer. */
    pushGraceMs: 3 * SECOND,
  },
  testing: {
    /** How long the test kit waits for an event, and for running work to end. */
    eventTimeoutMs: 30 * SECOND,
    settleTimeoutMs: 10 * SECOND,
    pushTimeoutMs: 5 * SECOND,
  },
  readers: {
    /** How often a caller's wait or stream reads for itself, in case a signal was lost. */
    pollMs: SECOND,
    /** Keeps proxies from closing a silent stream. A task's stream also checks this often for an erasure. */
    keepAliveMs: 15 * SECOND,
    /** A reader that takes nothing for this long is dropped. It can resume where it was. */
    slowTimeoutMs: 10 * SECOND,
    maxWaitMs: 5 * MINUTE,
  },
  storage: {
    /** Before another try at removing what a subscriber is still owed. It is half the retention, within these. */
    owedRetry: { firstMs: 100, maxMs: MINUTE },
    packRetryMs: SECOND,
    /** Once a task has been due for this long, packing is behind, and compresses less. */
    packBehindMs: 5 * SECOND,
    /** How often memory is checked, and failed jobs are dropped. */
    upkeepMs: MINUTE,
    /** The least time for which an erasure keeps late news out. */
    tombstoneMs: DAY,
    /** Late news that has waited this long is unpacked with less room to spare. */
    overdueMs: 5 * MINUTE,
    /** What a worker was unpacking is dropped after this long, if it died. */
    stagingMs: 10 * MINUTE,
  },
  files: {
    /** A push's sender waits for our answer, so its file goes to Redis if the archive takes longer than this. */
    pushWaitMs: SECOND,
    /** After a failure of the archive, files go straight to Redis for this long. */
    skipArchiveMs: 2 * SECOND,
    /** How long the news that brought a file may wait in the queue, beyond the retention period. */
    unrecordedMs: DAY,
    /** The longest that a terminal event waits for its links to be copied. */
    endWaitMs: 15 * MINUTE,
    retry: { firstMs: SECOND, maxMs: HOUR },
  },
  archive: {
    /** A file's upload has this much more time for each MiB. */
    perMebibyteMs: SECOND,
    callTimeoutMs: 15 * SECOND,
    silenceTimeoutMs: 30 * SECOND,
    /** How long an object has from being listed until its task must refer to it. */
    uploadMs: 30 * SECOND,
    /** A replaced object stays this long, since a replica that lags, or a backup, may still name it. */
    replacedMs: 7 * DAY,
    /** How often the archive is searched for objects that Redis has forgotten. */
    listMs: DAY,
    /** How long one check of the owner's marker serves, and how old the marker gets before it is renewed. */
    markerCheckedMs: SECOND,
    markerRenewMs: 20 * SECOND,
    /** A crash can cost Redis its note of one renewal. Data that has missed more is from a backup. */
    markerBehindMs: 35 * SECOND,
    /** A marker that has not been renewed for this long has no running owner. */
    markerAbandonedMs: MINUTE,
  },
} as const;
