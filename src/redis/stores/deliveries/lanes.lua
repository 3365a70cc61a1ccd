-- What claiming and settling share. Changes to lanes are noted, and `save_lanes` writes them all at once.
local MAX_SKIPPED = 500
local MAX_BYTES = 4194304
local subscriber, lease_ms, now = arg(), count(), clock()
local wants, token = matcher(arg()), arg()
local enlisted = call('HGET', key('subscribers'), subscriber)
local active = enlisted == 'active'
local lanes_key, owed_key, attempts_key = key('lanes', subscriber), key('owed', subscriber), key('attempts', subscriber)

expect(lanes_key, 'hash')
expect(owed_key, 'zset')
expect(attempts_key, 'hash')

-- By lane: its new value (false once nothing is owed), and when it is next due.
local states, dues = {}, {}
local passed, bytes = {}, 0

local function pass(kind)
  passed[kind] = (passed[kind] or 0) + 1
end

local function park(lane, state, due)
  states[lane], dues[lane] = state, due
end

local function save_lanes()
  local values, scores, dropped = {}, {}, {}
  for lane, state in pairs(states) do
    if state then
      values[#values + 1], values[#values + 2] = lane, state
      scores[#scores + 1], scores[#scores + 2] = dues[lane], lane
    else
      dropped[#dropped + 1] = lane
    end
  end
  call_with('ZREM', owed_key, dropped)
  call_with('HDEL', lanes_key, dropped)
  call_with('HSET', lanes_key, values)
  call_with('ZADD', owed_key, scores)
  for kind, amount in pairs(passed) do add_backlog(subscriber, kind, -amount) end
end

-- Leases the lane to `holder` and returns its next wanted event. With no holder, or once this answer is large,
-- only parks it. Returns 'idle' if nothing is owed any more, and 'parked' if it waits for another claim.
local function advance(lane, done, holder)
  local subject, source, last = source_of(subscriber, lane)
  local is_replay, first = subject ~= lane, done + 1
  local result = 'parked'
  park(lane, done + MAX_SKIPPED, now)

  for _ = 1, MAX_SKIPPED do
    local event = (last < 0 or done <= last) and redis.pcall('LINDEX', source, done)
    if not event then
      park(lane, false)
      if is_replay then drop_replay(subscriber, lane) end
      result = 'idle'
      break
    end
    local kind = type(event) == 'string' and type_of(event)
    if not kind then
      faults[1] = source .. ': event ' .. (done + 1) .. ' cannot be read'
      park(lane, done, now + lease_ms)
      break
    end
    if is_replay or wants(kind) then
      if holder and bytes <= MAX_BYTES then
        bytes = bytes + #event
        park(lane, done .. ' ' .. holder, now + lease_ms)
        result = { lane, event, optional('HGET', key('head', subject), 'about') or false }
      else
        park(lane, done, now)
      end
      break
    end
    pass(kind)
    done = done + 1
  end
  if done >= first then save_outcome(subscriber, subject, first, done, 'unwanted', now) end
  return result
end
