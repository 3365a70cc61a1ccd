-- Arguments: subscriber, lease in ms, event patterns, the holder's token, then for each delivery a list:
--   lane, the event's place in it, its seq, its type, the action, and for 'continue' and 'finish' the outcome,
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

local finished = {}
local function finish(lane, kind, subject, seq, outcome)
  if outcome then save_outcome(subscriber, subject, seq, seq, outcome, now) end
  pass(kind)
  finished[#finished + 1] = lane
end

local results = each_isolated(function()
  local lane, step, seq, kind, action = arg(), count(), count(), arg(), arg()
  local subject = string.match(lane, '^[^#]*')
  local state = states[lane]
  if state == nil then state = call('HGET', lanes_key, lane) end
  local done, holder = parse_lane(state)
  local succeeded = action == 'continue' or action == 'finish'
  local next_holder = active and action == 'continue' and token

  if holder ~= token then
    -- The lease ran out, as it does when a process is frozen or a handler blocks it.
    if done ~= step - 1 then return 'lost' end
    if not succeeded then return 'taken' end
    finish(lane, kind, subject, seq, arg())
    if holder == '' then return advance(lane, step, false) end
    -- The other process may be running this event still, so the next one waits for it.
    park(lane, step .. ' ?' .. holder, now + lease_ms)
    return 'lost'
  end

  if done ~= step - 1 and done ~= step then return 'lost' end
  if action == 'renew' then
    park(lane, state, now + lease_ms)
    return 'held'
  elseif done == step then
    -- A late success has finished the event meanwhile, or this is a repeat after an answer was lost.
    return advance(lane, step, next_holder)
  elseif action == 'begin' then
    park(lane, done .. ' ' .. token, now + lease_ms)
    return 'held'
  elseif action == 'release' then
    park(lane, done, now)
    return 'parked'
  elseif action == 'retry' then
    park(lane, done, now + count())
    call('HSET', attempts_key, lane, arg())
    return 'parked'
  end

  if action == 'bury' then expect_dead_keys(subscriber, subject) end
  finish(lane, kind, subject, seq, succeeded and arg())
  local result = advance(lane, step, next_holder)
  if action == 'bury' then bury(subject, seq, arg(), arg()) end
  return result
end)
call_with('HDEL', attempts_key, finished)
save_lanes()
return results
