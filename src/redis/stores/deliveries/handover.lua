-- Opens the lanes of a commit. One whose subscriber is in the committing process is leased at once, and needs no claim.
-- Arguments: lease in ms, the longest run, and how many subscribers offer to take lanes. Then for each of those its
--   name, the patterns that it handles, its token, and how many lanes it takes.
local lease_ms, longest_run, takers = count(), count(), {}
for _ = 1, count() do
  local name = arg()
  takers[name] = { handled = arg(), token = arg(), places = count() }
end

-- How many events the subscriber takes at once, from the one at index `first` of `events`. See `decide_owed` for those.
local function run_length(name, events, first)
  local taker = takers[name]
  if not taker or taker.places == 0 then return 0 end
  taker.state = taker.state or call('HGET', key('subscribers'), name)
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

-- Each of `debts` is a subject that owes the subscriber some new events: { subject, events, the index of the first that
-- is owed, how many events came before that, when it is due, the list to add a run to }.
-- Returns whether a lane was opened that waits for a claim.
local function open_lanes(name, debts, now)
  local lanes_key, subjects, lanes, scores, must_wake = key('lanes', name), {}, {}, {}, false
  for index, debt in ipairs(debts) do subjects[index] = debt[1] end
  local open = get_fields(lanes_key, subjects)
  for index, debt in ipairs(debts) do
    if not open[index] then
      local subject, events, first, done, due_at, runs = unpack(debt)
      local length, lane = run_length(name, events, first)
      if length > 0 then
        lane = string.format('{"state":"leased","done":%d,"holder":"%s","last":%d}', done, takers[name].token, done + length)
        runs[#runs + 1], due_at = { name, lane, first - 1, length }, now + lease_ms
      end
      must_wake = must_wake or length == 0
      lanes[#lanes + 1], lanes[#lanes + 2] = subject, lane or waiting_lane(done)
      scores[#scores + 1], scores[#scores + 2] = string.format('%d', due_at), subject
    end
  end
  call_with('HSET', lanes_key, lanes)
  -- claim.lua rebuilds this set from the lanes.
  call_with('ZADD', key('owed', name), scores, optional)
  return must_wake
end
