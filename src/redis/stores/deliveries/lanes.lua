-- What claiming and recording share. Both begin with these arguments: subscriber, lease in ms, how long a lane that is
-- left for another process waits, the patterns that this process handles, and its token.
local MAX_SKIPPED = 500
local MAX_BYTES = 4194304
local subscriber, lease_ms, left_ms, handled, token = arg(), count(), count(), arg(), arg()
local lanes_key, owed_key, attempts_key = key('lanes', subscriber), key('owed', subscriber), key('attempts', subscriber)

local now = clock()

-- 'active', 'paused' or 'starting'; false for a subscriber that is not known. Most reports need not ask.
local state
local function subscriber_state()
  if state == nil then state = call('HGET', key('subscribers'), subscriber) end
  return state
end

local wanted
local function is_wanted(kind)
  wanted = wanted or patterns_of(subscriber)
  return matches(wanted, kind)
end

-- Changes are gathered, and `save_lanes` writes them with a few commands. `changed` has each lane's JSON and due time.
local changed, attempts, passed, left, bytes = {}, {}, {}, {}, 0

-- With no `json`, the lane is closed.
local function set_lane(name, json, due_at)
  changed[name] = { json = json, due_at = due_at }
  return json
end

-- Takes an event off the backlog. One that was never owed has the type ''.
local function pass(kind)
  if kind ~= '' then passed[kind] = (passed[kind] or 0) + 1 end
end

local function save_lanes()
  local values, scores, closed, failed, cleared = {}, {}, {}, {}, {}
  for name, lane in pairs(changed) do
    if lane.json then
      values[#values + 1], values[#values + 2] = name, lane.json
      scores[#scores + 1], scores[#scores + 2] = lane.due_at, name
    else
      closed[#closed + 1] = name
    end
  end
  for name, json in pairs(attempts) do
    if json then failed[#failed + 1], failed[#failed + 2] = name, json else cleared[#cleared + 1] = name end
  end
  call_with('HDEL', attempts_key, cleared, optional)
  call_with('ZREM', owed_key, closed, optional)
  call_with('HDEL', lanes_key, closed)
  call_with('HSET', attempts_key, failed)
  call_with('HSET', lanes_key, values)
  -- claim.lua rebuilds this set from the lanes.
  call_with('ZADD', owed_key, scores, optional)
  call_with('ZADD', key('left', subscriber), left, optional)
  if #left > 0 then signal(subscriber) end
  for kind, amount in pairs(passed) do add_backlog(subscriber, kind, -amount) end
end

-- The events that follow the one at `index` in its run, up to `most` in all. An unwanted one is only its type.
local function rest_of_run(source, index, kind, most)
  local rest, length, limit = {}, 0, bytes + MAX_RUN_BYTES
  while PROGRESS[kind] and #rest + 1 < most and bytes < limit do
    local event = call('LINDEX', source, index + #rest + 1)
    local next_kind = event and type_of(event)
    if not next_kind then break end
    if is_skipped(event, subscriber) then
      rest[#rest + 1] = ''
    elseif matches(handled, next_kind) then
      kind, bytes, length = next_kind, bytes + #event, #rest + 1
      rest[length] = event
    elseif is_wanted(next_kind) then
      break
    else
      rest[#rest + 1] = next_kind
    end
  end
  return { unpack(rest, 1, length) }
end

local function stored_run(name, json, subject, event, rest)
  bytes = bytes + #event
  return { name, json, event, optional('HGET', key('head', subject), 'about') or false, rest }
end

-- Passes over the unwanted events of a lane that nobody holds, and leases up to `most` of the next. Returns that run,
-- 'closed' if nothing more is owed, or 'waiting' if the lane is left for a later claim.
local function advance(name, lane, most)
  local subject, source = source_of(subscriber, name)
  local is_replay, first, due_at, result = subject ~= name, lane.done + 1, now, 'waiting'
  for _ = 1, MAX_SKIPPED do
    local event = redis.pcall('LINDEX', source, lane.done)
    local kind = type(event) == 'string' and type_of(event)
    if not event then
      result = 'closed'
      break
    elseif not kind then
      faults[1], due_at = source .. ': event ' .. (lane.done + 1) .. ' cannot be read', now + lease_ms
      break
    elseif is_skipped(event, subscriber) then
      kind = ''
    elseif not matches(handled, kind) and is_wanted(kind) then
      left[#left + 1], left[#left + 2], due_at = 0, kind .. ' ' .. name, now + left_ms
      break
    elseif is_replay or matches(handled, kind) then
      if most == 0 or bytes > MAX_BYTES or subscriber_state() ~= 'active' then break end
      local is_single = is_replay or (lane.doubted or 0) > lane.done
      local rest = rest_of_run(source, lane.done, kind, is_single and 1 or most)
      lane.state, lane.holder, lane.last, due_at = 'leased', token, lane.done + 1 + #rest, now + lease_ms
      result = stored_run(name, false, subject, event, rest)
      break
    end
    pass(kind)
    lane.state, lane.done = 'waiting', lane.done + 1
  end

  if lane.done >= first then
    save_outcome(subscriber, subject, first, lane.done, 'unwanted', now)
    -- The failed attempts were at an event that has now been passed over, and they may quote it.
    attempts[name] = false
  end
  if result == 'closed' and is_replay then drop_replay(subscriber, name) end
  local json = set_lane(name, result ~= 'closed' and cjson.encode(lane), due_at)
  if type(result) == 'table' then result[2] = json end
  return result
end
