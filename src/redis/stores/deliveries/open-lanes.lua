-- Opens the lanes of a commit. One whose subscriber is in the committing process is leased at once, and needs no claim.
-- Arguments: lease in ms, the longest run, and how many subscribers offer to take lanes. Then for each of those its
--   name, the patterns that it handles, its token, and how many lanes it takes.
local LEASED_LANE = '{"state":"leased","done":%d,"holder":"%s","last":%d}'
local lease_ms, longest_run, takers = count(), count(), {}
for _ = 1, count() do
  local name = arg()
  takers[name] = { handled = arg(), token = arg(), places = count() }
end

-- How many events the subscriber takes at once, from the one at index `first`. `decide_owed` in commit.lua lists `events`.
local function run_length(name, events, first)
  local taker = takers[name]
  if not taker or taker.places == 0 then return 0 end
  taker.state = taker.state or optional('HGET', key('subscribers'), name)
  if taker.state ~= 'active' then return 0 end
  local length, bytes = 0, 0
  for index = first, math.min(#events, first + longest_run - 1) do
    local event = events[index]
    if not (event.owed[name] and matches(taker.handled, event.kind)) then break end
    length, bytes = length + 1, bytes + event.bytes
    if not PROGRESS[event.kind] or bytes >= MAX_RUN_BYTES then break end
  end
  if length > 0 then taker.places = taker.places - 1 end
  return length
end

-- `debts` lists the subjects that have new events for the subscriber; `note_debts` in commit.lua says what each holds.
-- Returns whether a lane was opened that waits for a claim.
local function open_lanes(name, debts, now)
  local lanes_key, subjects, lanes, scores, must_wake = key('lanes', name), {}, {}, {}, false
  for index, debt in ipairs(debts) do subjects[index] = debt.subject end
  local open = get_fields(lanes_key, subjects)
  for index, debt in ipairs(debts) do
    if not open[index] then
      local length, lane, due_at = run_length(name, debt.events, debt.first), waiting_lane(debt.done), debt.due_at
      if length > 0 then
        lane, due_at = string.format(LEASED_LANE, debt.done, takers[name].token, debt.done + length), now + lease_ms
        table.insert(debt.runs, { name, lane, debt.first - 1, length })
      end
      must_wake = must_wake or length == 0
      lanes[#lanes + 1], lanes[#lanes + 2] = debt.subject, lane
      scores[#scores + 1], scores[#scores + 2] = string.format('%d', due_at), debt.subject
    end
  end
  call_with('HSET', lanes_key, lanes)
  -- claim.lua rebuilds this set from the lanes.
  call_with('ZADD', key('owed', name), scores, optional)
  return must_wake
end
