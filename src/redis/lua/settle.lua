-- Records how deliveries went. For each: the lane's next event, 'held', 'idle', 'parked' or 'lost'.
local function bury(lane, seq, id, letter)
  local subject = string.match(lane, '^[^#]*')
  local entry = string.format('%013.0f:%s', now, id)
  call('HSET', key('dead'), id, entry .. ' ' .. letter)
  call('ZADD', key('dead-index', ''), 0, entry)
  call('ZADD', key('dead-index', subscriber), 0, entry)
  call('HSET', key('dead-of', subject), subscriber .. ' ' .. seq, entry)
end

local finished = {}
local results = each_isolated(function()
  local lane, token, seq, kind, action = arg(), arg(), count(), arg(), arg()
  local state = states[lane]
  if state == nil then state = call('HGET', lanes_key, lane) end
  local done, holder = parse_lane(state)
  -- A process that was frozen may come back after another has taken over.
  if holder ~= token or done ~= seq - 1 then return 'lost' end

  if action == 'renew' then
    park(lane, state, now + lease_ms)
    return 'held'
  elseif action == 'release' then
    park(lane, done, now)
    return 'parked'
  elseif action == 'retry' then
    park(lane, done, now + count())
    call('HSET', attempts_key, lane, arg())
    return 'parked'
  end

  pass(kind)
  finished[#finished + 1] = lane
  local result = advance(lane, seq, active and action == 'continue' and token)
  if action == 'bury' then bury(lane, seq, arg(), arg()) end
  return result
end)
call_with('HDEL', attempts_key, finished)
save_lanes()
return results
