-- Arguments: 'replay' or 'discard', then for each dead letter a list: subscriber, subject, seq, event type, index entry.
-- Result: how many were still dead letters.
-- Replays or discards dead letters. Returns how many there were.
local replay = arg() == 'replay'
local found = 0

local results = each_isolated(function()
  local subscriber, subject, seq, kind, entry = arg(), arg(), count(), arg(), arg()
  expect_dead_keys(subscriber, subject)
  expect(key('lanes', subscriber), 'hash')
  expect(key('owed', subscriber), 'zset')
if not unlist_dead(subscriber, entry) then return 0 end
  found = found + 1
  call('HDEL', key('dead-of', subject), subscriber .. ' ' .. seq)
  if replay then
    local lane = subject .. '#' .. seq
    -- Keeps the subject from retention until the replay is through.
    call('HSET', key('dead-of', subject), subscriber .. ' ' .. seq .. ' replay', lane)
    call('HSET', key('lanes', subscriber), lane, seq - 1)
    call('ZADD', key('owed', subscriber), clock(), lane)
    add_backlog(subscriber, kind, 1)
  end
  return 1
end)
if replay and found > 0 then publish(base .. 'events', '') end
for _, result in ipairs(results) do
  if type(result) == 'table' then error({ err = result.damaged }) end
end
return found
