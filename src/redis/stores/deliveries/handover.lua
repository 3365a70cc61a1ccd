-- Leases a lane that a commit opens to a subscriber in the committing process, which then needs no claim.
-- Arguments: lease in ms, the longest run, and how many subscribers offer to take lanes. Then for each of those its
--   name, the patterns that it handles, its token, and how many lanes it takes.
local lease_ms, longest_run, takers = count(), count(), {}
for _ = 1, count() do
  local name = arg()
  takers[name] = { handled = arg(), token = arg(), places = count() }
end

-- How many of the events from ARGV[first] to ARGV[last] the subscriber takes at once. `owed` has each event's subscribers.
local function run_length(name, first, last, owed)
  local taker = takers[name]
  if not taker or taker.places == 0 then return 0 end
  taker.state = taker.state or call('HGET', key('subscribers'), name)
  if taker.state ~= 'active' then return 0 end
  local length, bytes = 0, 0
  for at = first, math.min(last, first + longest_run - 1) do
    local kind = type_of(ARGV[at])
    if not (owed[at][name] and matches(taker.handled, kind)) then break end
    length, bytes = length + 1, bytes + #ARGV[at]
    if not PROGRESS[kind] or bytes >= MAX_RUN_BYTES then break end
  end
  return length
end

local function leased_lane(name, done, length)
  return string.format('{"state":"leased","done":%d,"holder":"%s","last":%d}', done, takers[name].token, done + length)
end
