-- Arguments: when the leases shall end, how many more streams to take, then for each held stream its subject and
--   the end of its present lease.
-- Result: { the subjects that are no longer the caller's, the subjects that it has taken }.
-- A lease's end is also its token: any other taker, and any change to the task's stream, changes the score.
local set, ends_at, limit = key('streams'), arg(), count()
local lost = {}
while position < #ARGV do
  local subject, held_until = arg(), count()
  if tonumber(call('ZSCORE', set, subject)) == held_until then
    call('ZADD', set, ends_at, subject)
  else
    lost[#lost + 1] = subject
  end
end
local taken = limit > 0 and call('ZRANGEBYSCORE', set, '-inf', clock(), 'LIMIT', 0, limit) or {}
for _, subject in ipairs(taken) do call('ZADD', set, ends_at, subject) end
return { lost, taken }
