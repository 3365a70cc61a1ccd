import { InboxError } from '../../support/errors.js';
import type { Database } from './database.js';
import { Args, type Command } from './scripts.js';

/** What our scripts run, with as many arguments as Redis needs to check each. K stands for a key. */
const SCRIPT_COMMANDS =
  'TYPE K,GET K,SET K 0,UNLINK K,PEXPIRE K 0,HGET K 0,HMGET K 0,HGETALL K,HKEYS K,HLEN K,HSTRLEN K 0,HSET K 0 0,HSETNX K 0 0,' +
  'HINCRBY K 0 0,HDEL K 0,SADD K 0,SMISMEMBER K 0,RPUSH K 0,LPOP K,RPOP K,LLEN K,LINDEX K 0,LRANGE K 0 0,LREM K 0 0,ZADD K 0 0,' +
  'ZREM K 0,ZCARD K,ZRANGE K 0 0,ZRANGEBYSCORE K 0 0,ZUNIONSTORE K 1 K,XADD K * 0 0,XRANGE K - +,' +
  'SCARD K,RENAME K K,PERSIST K,HEXISTS K 0,HVALS K,LTRIM K 0 0,ZSCORE K 0,HSCAN K 0,LSET K 0 0,' +
  'XTRIM K MINID 0,EXISTS K,SREM K 0,SMEMBERS K,LINSERT K BEFORE 0 0,ZINTER 1 K,ZRANGEBYLEX K - +,ZREVRANGEBYSCORE K 0 0,' +
  'ZREMRANGEBYRANK K 0 0,ZINCRBY K 0 0,ZREMRANGEBYSCORE K 0 0';

function denied(db: Database, commands: Command[]): Promise<string[]> {
  return db.script('permissions', db.registry, new Args().commands(commands));
}

export function missingPermission(what: string): InboxError {
  return new InboxError(
    'invalid_setting',
    `REDIS_URL must name a user with the ACL "~<INBOX_KEY_PREFIX>:* resetchannels &<INBOX_KEY_PREFIX>:* +@all -@dangerous +info +cluster|info +cluster|slots": ${what}`,
  );
}

/** A script that was refused a command half way could not be undone. */
export async function requireCommands(db: Database): Promise<void> {
  const commands = SCRIPT_COMMANDS.split(',').map((command) =>
    command.split(' ').map((word) => (word === 'K' ? db.registry.meta() : word)),
  );
  const names = await denied(db, commands);
  if (names.length > 0) throw missingPermission(`this one may not run ${names.join(', ')}`);
}

export async function hasChannels(db: Database): Promise<boolean> {
  return (await denied(db, [['PUBLISH', db.registry.agents(), '']])).length === 0;
}
