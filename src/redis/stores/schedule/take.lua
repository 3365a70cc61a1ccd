-- Arguments: the sorted set, how long after its score a member is due, lease in ms, how many to take, and optionally
--   an index of such sets and this one's name in it.
-- Result: { each taken member with its due time, when their leases end, when the set is next due }.
local set, after_ms, lease_ms, limit, index, name = arg(), count(), count(), arg(), arg(), arg()
local now, taken = clock(), {}
local due = call('ZRANGEBYSCORE', set, '-inf', now - after_ms, 'WITHSCORES', 'LIMIT', 0, limit)
for at = 1, #due, 2 do
  -- Removing comes first, so that the work which frees memory can be taken on a Redis that is full.
  if at == 1 then call('ZREM', set, due[at]) end
  call('ZADD', set, now + lease_ms - after_ms, due[at])
  taken[#taken + 1] = { due[at], due[at + 1] + after_ms }
end

local earliest = call('ZRANGE', set, 0, 0, 'WITHSCORES')[2]
if index and earliest then call('ZADD', index, earliest, name) end
if index and not earliest then call('ZREM', index, name) end
return { taken, now + lease_ms, earliest ~= nil and earliest ~= 'inf' and earliest + after_ms }
