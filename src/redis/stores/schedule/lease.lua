-- Arguments: the sorted set, lease in ms, how many to take, and optionally the set of lists and this list's name in it.
-- Result: the members that were taken.
-- Takes what is due in a sorted set, and puts it off until `again`, in case the taker dies.
local set, lease_ms, limit, now = arg(), count(), arg(), clock()
local again = now + lease_ms
local due = call('ZRANGEBYSCORE', set, '-inf', now, 'LIMIT', 0, limit)
for _, member in ipairs(due) do
  -- Removing comes first, so that the work which frees memory can be taken on a Redis that is full.
  call('ZREM', set, member)
  call('ZADD', set, again, member)
end

-- A set of one agent's tasks is listed, with its earliest time, in a set of agents.
local agents, agent = arg(), arg()
if agents then
  local earliest = call('ZRANGE', set, 0, 0, 'WITHSCORES')[2]
  if earliest then call('ZADD', agents, earliest, agent) else call('ZREM', agents, agent) end
end
return due
