-- What claiming and settling share. Changes to lanes are noted, and `save_lanes` writes them all at once.
local MAX_SKIPPED = 500
-- A lane that was left for another process is looked at again after this long, even if none has come.
local LEFT_MS = 60000
local MAX_BYTES = 4194304
local MAX_RUN_BYTES = 65536
-- A run ends at any other event, so that a question or an ending never comes again after a later event.
local PROGRESS = { ['task.submitted'] = true, ['task.working'] = true, ['artifact.updated'] = true }
local subscriber, lease_ms = arg(), count()
local patterns, token = arg(), arg()
local handles, is_wanted = matcher(patterns), subscriber_matcher(subscriber)
local enlisted = call('HGET', key('subscribers'), subscriber)
local active = enlisted == 'active'
local lanes_key, owed_key, attempts_key = key('lanes', subscriber), key('owed', subscriber), key('attempts', subscriber)

local now
local function open_lanes()
  expect(lanes_key, 'hash')
  expect(owed_key, 'zset')
  expect(attempts_key, 'hash')
  now = clock()
end

-- By name, the lanes that were read, with the fields of `parse_lane`. One that has a `due` time has been changed.
local lanes = {}
local passed, left, bytes = {}, {}, 0

local function read_lane(name, state)
  local done, holder, reserved, last, doubted = parse_lane(state)
  lanes[name] = { name = name, done = done, holder = holder, reserved = reserved, last = last, doubted = doubted or 0 }
  return lanes[name]
end

-- An event that was never owed has the type ''.
local function pass(kind)
  if kind ~= '' then passed[kind] = (passed[kind] or 0) + 1 end
end

-- With no `done`, nothing is owed any more.
local function park(lane, done, due)
  lane.done, lane.due, lane.holder, lane.reserved, lane.last = done, due, done and '', false, nil
end

local function lease(lane, done, holder, reserved)
  park(lane, done, now + lease_ms)
  lane.holder, lane.reserved = holder, reserved
end

local function format_lane(lane)
  local state = lane.doubted > lane.done and lane.done .. '~' .. lane.doubted or lane.done
  if lane.holder == '' then return state end
  return state .. (lane.reserved and ' ?' or ' ') .. lane.holder .. (lane.last and '+' .. lane.last or '')
end

local function save_lanes()
  local values, scores, dropped = {}, {}, {}
  for name, lane in pairs(lanes) do
    if lane.due and lane.done then
      values[#values + 1], values[#values + 2] = name, format_lane(lane)
      scores[#scores + 1], scores[#scores + 2] = lane.due, name
    elseif lane.due then
      dropped[#dropped + 1] = name
    end
  end
  call_with('ZREM', owed_key, dropped)
  call_with('HDEL', lanes_key, dropped)
  call_with('HSET', lanes_key, values)
  call_with('ZADD', owed_key, scores)
  call_with('ZADD', key('left', subscriber), left, optional)
  if #left > 0 then publish(base .. 'events', '') end
  for kind, amount in pairs(passed) do add_backlog(subscriber, kind, -amount) end
end

-- The events that follow a leased one in its run, up to `most` in all. An unwanted one is only its type.
local function rest_of_run(lane, source, kind, most)
  local rest, wanted, limit = {}, 0, bytes + MAX_RUN_BYTES
  while PROGRESS[kind] and #rest + 1 < most and bytes < limit do
    local event = call('LINDEX', source, lane.done + #rest + 1)
    local next_kind = event and type_of(event)
    if not next_kind then break end
    if is_skipped(event, subscriber) then
      rest[#rest + 1] = ''
    elseif handles(next_kind) then
      kind, bytes, wanted = next_kind, bytes + #event, #rest + 1
      rest[wanted] = event
    elseif is_wanted(next_kind) then
      break
    else
      rest[#rest + 1] = next_kind
    end
  end
  if wanted > 0 then lane.last = lane.done + 1 + wanted end
  return { unpack(rest, 1, wanted) }
end

-- Leases the lane to the caller and returns { lane, next wanted event, about, rest of the run, whether it is doubted }.
-- If `most` is 0, or once this answer is large, only parks it. Returns 'idle' if nothing is owed any more, and
-- 'parked' if it waits for another claim.
local function advance(lane, done, most)
  local subject, source = source_of(subscriber, lane.name)
  local is_replay, first = subject ~= lane.name, done + 1
  local result = 'parked'
  park(lane, done + MAX_SKIPPED, now)

  for _ = 1, MAX_SKIPPED do
    local event = redis.pcall('LINDEX', source, done)
    if not event then
      park(lane, nil, now)
      if is_replay then drop_replay(subscriber, lane.name) end
      result = 'idle'
      break
    end
    local kind = type(event) == 'string' and type_of(event)
    if not kind then
      faults[1] = source .. ': event ' .. (done + 1) .. ' cannot be read'
      park(lane, done, now + lease_ms)
      break
    end
    if is_skipped(event, subscriber) then
      kind = ''
    elseif not handles(kind) and is_wanted(kind) then
      park(lane, done, now + LEFT_MS)
      left[#left + 1], left[#left + 2] = 0, kind .. ' ' .. lane.name
      break
    elseif is_replay or handles(kind) then
      if most > 0 and bytes <= MAX_BYTES then
        -- Doubted events go one by one, so that another death is laid to the right one.
        local is_doubted = lane.doubted > done
        bytes = bytes + #event
        lease(lane, done, token)
        local rest = rest_of_run(lane, source, kind, (is_replay or is_doubted) and 1 or most)
        result = { lane.name, event, optional('HGET', key('head', subject), 'about') or false, rest, is_doubted }
      else
        park(lane, done, now)
      end
      break
    end
    pass(kind)
    done = done + 1
  end
  if done >= first then
    save_outcome(subscriber, subject, first, done, 'unwanted', now)
    -- The failed attempts were at an event that has now been passed over, and they may quote it.
    call('HDEL', attempts_key, lane.name)
    lane.has_passed = true
  end
  return result
end
