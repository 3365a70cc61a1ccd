-- Arguments: subject, version read, new version. The pack comes beside them; without it, this only checks.
-- Result: 'done', 'conflict' (its version has changed) or 'owed'.
-- Replaces a subject's live keys by its pack. Delivery reads events in Lua, so one that is owed stays live.
local subject, expected, version, value = arg(), arg(), arg(), packed[2]
local head = key('head', subject)
if call('HGET', head, 'version') ~= expected then return 'conflict' end
if call('HLEN', key('dead-of', subject)) > 0 then return 'owed' end
for _, subscriber in ipairs(call('HKEYS', key('subscribers'))) do
  if call('HGET', key('lanes', subscriber), subject) then return 'owed' end
end
if not value then return 'done' end

-- Removing comes first, which lets this script run on a Redis that is full.
call('ZREM', key('resting'), subject)
call('HSET', head, 'version', version, 'pack', value)
call('HDEL', head, 'history')
call('UNLINK', key('events', subject), key('log', subject), key('seen', subject))
for artifact in words(call('HGET', head, 'artifacts')) do call('UNLINK', parts_key(subject, artifact)) end
return 'done'
