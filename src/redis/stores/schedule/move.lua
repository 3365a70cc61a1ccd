-- Arguments: the sorted set, then for each member: its name, the score that it must still have, and its new one.
--   With '' for that, it is removed.
-- Result: for each, whether it still had that score.
local set, moved = arg(), {}
while position < #ARGV do
  local member, from, to = arg(), count(), arg()
  moved[#moved + 1] = tonumber(call('ZSCORE', set, member)) == from
  if moved[#moved] then
    -- Removing comes first, which lets this run on a Redis that is full.
    call('ZREM', set, member)
    if to ~= '' then call('ZADD', set, to, member) end
  end
end
return moved
