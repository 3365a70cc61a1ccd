-- Arguments: subject, version read, new version, how many outcomes are in the pack. The pack comes beside them;
--   without it, this only checks.
-- Result: 'done', 'conflict' (its version has changed) or 'owed'.
-- Replaces a subject's live keys by its pack. Delivery reads events in Lua, so one that is owed stays live.
local subject, expected, version, outcomes, value = arg(), arg(), arg(), count(), packed[3]
local head = key('head', subject)
if call('HGET', head, 'version') ~= expected then return 'conflict' end
if call('HLEN', key('dead-of', subject)) > 0 then return 'owed' end
for subscriber in words(call('HGET', head, 'readers')) do
  if call('HGET', key('lanes', subscriber), subject) then return 'owed' end
end
if not value then return 'done' end

expect(key('resting'), 'zset')
expect(key('packed'), 'zset')
move_out(subject)
call('HSET', head, 'version', version, 'place', 'packed', 'pack', value)
count_bytes('packed', #value)
call('ZREM', key('resting'), subject)
call('ZADD', key('packed'), clock(), subject)
publish(key('packed'), 0)
call('HDEL', head, 'history', 'readers')
call('UNLINK', key('events', subject), key('log', subject), key('seen', subject))
-- A replay can add outcomes without changing the version.
optional('LTRIM', key('outcomes', subject), outcomes, -1)
return 'done'
