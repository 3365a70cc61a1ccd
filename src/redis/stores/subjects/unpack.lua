-- Arguments: subject, version read, new version, when its object may be deleted, history or '', a list of outcomes,
--   then for each staged key: its name, the name that it gets, the command that counts its entries,
--   and how many it must have.
-- Result: none.
-- Puts a subject's restored keys in place of its pack. If it has changed, or a staged key has expired, drops them.
local subject, expected, version, delete_at, history = arg(), arg(), arg(), arg(), arg()
local outcomes_first, outcomes_last = list()
local head = key('head', subject)
local is_whole = call('HGET', head, 'version') == expected
local targets = {}
while position < #ARGV do
  local staged, target, counter, length = arg(), arg(), arg(), count()
  targets[staged] = target
  is_whole = is_whole and call(counter, staged) == length
end
if not is_whole then
  for staged in pairs(targets) do call('UNLINK', staged) end
  return
end

expect(key('resting'), 'zset')
expect(key('objects'), 'zset')
expect(key('log', subject), 'list')
expect(key('seen', subject), 'set')
local object = move_out(subject, delete_at)
if object then
  -- An erasure must find the replaced objects that have not been deleted yet.
  local replaced = { object }
  for earlier in words(call('HGET', head, 'replaced')) do
    if call('ZSCORE', key('objects'), earlier) then replaced[#replaced + 1] = earlier end
  end
  call('HSET', head, 'replaced', table.concat(replaced, ' '))
end
count_bytes('live', call('HGET', head, 'bytes'))
call('HSET', head, 'version', version)
if history ~= '' then call('HSET', head, 'history', history) end
-- News that changed nothing has left its log entries and receipts beside the pack.
local late_log, late_seen = call('LRANGE', key('log', subject), 0, -1), call('SMEMBERS', key('seen', subject))
call('UNLINK', key('log', subject))
for staged, target in pairs(targets) do
  call('RENAME', staged, target)
  call('PERSIST', target)
end
call_with('RPUSH', key('log', subject), late_log)
call_with('SADD', key('seen', subject), late_seen)
call_on('RPUSH', key('outcomes', subject), ARGV, outcomes_first, outcomes_last, optional)
call('ZADD', key('resting'), clock(), subject)
