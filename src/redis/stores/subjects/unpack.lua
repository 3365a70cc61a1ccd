-- Arguments: subject, version read, new version, history or '', a list of outcomes, then for each staged key: its
--   name, the name that it gets, the command that counts its entries, and how many it must have.
-- Result: none.
-- Puts a subject's restored keys in place of its pack. If it has changed, or a staged key has expired, drops them.
local subject, expected, version, history = arg(), arg(), arg(), arg()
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
leave_place(subject)
count_bytes('live', call('HGET', head, 'bytes'))
call('HSET', head, 'version', version)
if history ~= '' then call('HSET', head, 'history', history) end
for staged, target in pairs(targets) do
  call('RENAME', staged, target)
  call('PERSIST', target)
end
in_pieces(outcomes_first, outcomes_last, function(...) optional('RPUSH', key('outcomes', subject), ...) end)
call('ZADD', key('resting'), clock(), subject)
