-- Arguments: subscriber, lease in ms, event patterns, the holder's token, then for each delivery a list:
--   lane, the event's place in it, its seq, its type, a list of the type and outcome of each event that its run has
--   finished before it, and the action. Then for 'done' the outcome and the longest next run (0 to let the lane go),
--   for 'retry' the delay and attempts, for 'bury' the letter's id and JSON.
-- Result: for each, the lane's next lease, { damaged }, or one of:
--   'held'    the lane is still the holder's;
--   'taken'   it is not, but nobody has finished the event, so a success would still count;
--   'lost'    the event is finished or gone;
--   'idle'    nothing more is owed;
--   'parked'  the lane waits for another claim.
local function bury(subject, seq, id, letter)
  -- A replay can fail on an event that is a dead letter already.
  local earlier = call('HGET', key('dead-of', subject), subscriber .. ' ' .. seq)
  if earlier then unlist_dead(subscriber, earlier) end
  local entry = string.format('%013.0f:%s', now, id)
  call('HSET', key('dead'), id, entry .. ' ' .. letter)
  call('ZADD', key('dead-index', ''), 0, entry)
  call('ZADD', key('dead-index', subscriber), 0, entry)
  call('HSET', key('dead-of', subject), subscriber .. ' ' .. seq, entry)
end

-- The lanes that have moved on, and the new attempts of those that have failed.
local moved, failed = {}, {}

-- Consecutive events with the same outcome share an entry.
local span
local function end_span()
  if span then save_outcome(subscriber, span.subject, span.from, span.to, span.outcome, now) end
  span = nil
end

local function finish(lane, kind, subject, seq, outcome)
  if span and span.outcome ~= outcome then end_span() end
  span = span or outcome and { subject = subject, from = seq, outcome = outcome } or nil
  if span then span.to = seq end
  pass(kind)
  if moved[#moved] ~= lane.name then moved[#moved + 1] = lane.name end
  lane.done = lane.done + 1
end

-- A message can be erased by itself while a handler has it, and that handler's error may quote it.
local function is_erased(subject, seq)
  local event = optional('LINDEX', key('events', subject), seq - 1)
  return event and string.sub(event, -15) == ',"erased":true}'
end

local function settle()
  local name, step, seq, kind = arg(), count(), count(), arg()
  local first, last = list()
  local action, before = arg(), (last - first + 1) / 2
  local subject = string.match(name, '^[^#]*')
  local lane = lanes[name] or read_lane(name, call('HGET', lanes_key, name))
  if not lane.done then return 'lost' end

  if lane.holder ~= token then
    -- The lease ran out, as it does when a process is frozen or a handler blocks it.
    if lane.done ~= step - 1 then return 'lost' end
    if action ~= 'done' then return 'taken' end
    finish(lane, kind, subject, seq, arg())
    if lane.holder == '' then return advance(lane, step, 0) end
    -- The other process may be running this event still, so the next one waits for it.
    lane.due, lane.reserved = now + lease_ms, true
    return 'lost'
  end

  if lane.done < step - 1 - before or lane.done > step then return 'lost' end
  if action == 'bury' then expect_dead_keys(subscriber, subject) end
  -- Some are on record already after a renewal or a late success, or if this is a repeat after an answer was lost.
  for back = step - 1 - lane.done, 1, -1 do
    finish(lane, ARGV[last - 2 * back + 1], subject, seq - back, ARGV[last - 2 * back + 2])
  end

  if action == 'renew' then
    lease(lane, lane.done, token, lane.reserved)
    return 'held'
  elseif action == 'done' then
    local outcome, most = arg(), count()
    if lane.done < step then finish(lane, kind, subject, seq, outcome) end
    return advance(lane, step, active and most or 0)
  elseif lane.done == step then
    return advance(lane, step, 0)
  elseif action == 'begin' then
    lease(lane, lane.done, token)
    return 'held'
  elseif is_erased(subject, seq) then
    finish(lane, kind, subject, seq, 'unwanted')
    return advance(lane, step, 0)
  elseif action == 'bury' then
    finish(lane, kind, subject, seq)
    local result = advance(lane, step, 0)
    bury(subject, seq, arg(), arg())
    return result
  end

  park(lane, lane.done, action == 'retry' and now + count() or now)
  if action == 'retry' then failed[#failed + 1], failed[#failed + 2] = name, arg() end
  return 'parked'
end

open_lanes()
local results = each_isolated(function()
  end_span()
  return settle()
end)
end_span()
call_with('HDEL', attempts_key, moved)
call_with('HSET', attempts_key, failed)
save_lanes()
return results
