-- Arguments: 'replay' or 'discard', then for each dead letter a list: subscriber, subject, seq, index entry, stub.
-- Result: how many were still dead letters.
local replay, now = arg() == 'replay', clock()
local found, woken = 0, {}

local results = each_isolated(function()
  local subscriber, subject, seq, entry = arg(), arg(), count(), arg()
  expect_dead_keys(subscriber, subject)
  expect(key('lanes', subscriber), 'hash')
  expect(key('owed', subscriber), 'zset')
  if not unlist_dead(subscriber, entry) then return 0 end
  found = found + 1
  call('HDEL', key('dead-of', subject), subscriber .. ' ' .. seq)
  if replay then
    open_replay(subscriber, subject, 'd' .. seq, position + 1, position + 1, now)
    woken[subscriber] = true
  else
    save_outcome(subscriber, subject, seq, seq, 'discarded', now)
  end
  return 1
end)
for subscriber in pairs(woken) do signal(subscriber) end
for _, result in ipairs(results) do
  if type(result) == 'table' then error(result.damaged, 0) end
end
return found
