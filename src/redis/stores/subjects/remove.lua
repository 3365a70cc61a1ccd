-- Arguments: subject, version read, mode, tombstone in ms, commands.
-- Result: 'done', 'conflict' (its version has changed) or 'owed'.
-- Removes a subject whose version is still the one that was read. Modes: 'expire' spares a subject that a subscriber
-- is owed; 'erase' leaves a tombstone. 'debts' removes nothing, at any version: its result is the seq after which
-- events are owed, and then the seq of each dead letter.
local subject, expected, mode, tombstone_ms = arg(), arg(), arg(), count()
local version = call('HGET', key('head', subject), 'version') or ''
if mode ~= 'debts' and version ~= expected then return 'conflict' end

local run_commands = checked_commands()
local subscribers = {}
for name in words(call('HGET', key('head', subject), 'readers')) do subscribers[#subscribers + 1] = name end
local dead = call('HGETALL', key('dead-of', subject))

local function done_in(subscriber, lane)
  local json = call('HGET', key('lanes', subscriber), lane)
  return json and parse_lane(json).done
end

local function each_lane(visit)
  for _, subscriber in ipairs(subscribers) do
    local done = done_in(subscriber, subject)
    if done then visit(subscriber, subject, done) end
  end
  for index = 1, #dead, 2 do
    local subscriber = string.match(dead[index], '^(%S+) %S+ replay$')
    local done = subscriber and done_in(subscriber, dead[index + 1])
    if done then visit(subscriber, dead[index + 1], done) end
  end
end

-- A subscriber that is paused or down keeps its lane when it stops wanting the events in it.
local function wants_any(subscriber, lane, from)
  if lane ~= subject then return true end
  local patterns = patterns_of(subscriber)
  for index = call('LLEN', key('events', subject)) - 1, from, -1 do
    local event = call('LINDEX', key('events', subject), index)
    if not is_skipped(event, subscriber) and matches(patterns, type_of(event)) then return true end
  end
  return false
end

if mode == 'debts' then
  local debts = { call('LLEN', key('events', subject)) }
  each_lane(function(subscriber, lane, from)
    -- A replay counts its own steps, and may need any event.
    if wants_any(subscriber, lane, from) then debts[1] = math.min(debts[1], lane == subject and from or 0) end
  end)
  for index = 1, #dead, 2 do debts[#debts + 1] = tonumber(string.match(dead[index], '^%S+ (%d+)$')) end
  return debts
end

if mode == 'expire' then
  local owed = call('HEXISTS', key('head', subject), 'parked') == 1
  each_lane(function(subscriber, lane, from) owed = owed or wants_any(subscriber, lane, from) end)
  for index = 1, #dead, 2 do owed = owed or not string.find(dead[index], ' replay$') end
  if owed then return 'owed' end
end

-- Lua cannot roll back, so each key that could fail a later command is checked before anything is deleted.
for _, subscriber in ipairs(subscribers) do expect(key('lanes', subscriber), 'hash') end
for index = 1, #dead, 2 do
  local subscriber = string.match(dead[index], '^(%S+) %d+$')
  if subscriber then expect_dead_keys(subscriber, subject) end
end
local quarantined_from = call('HKEYS', key('quarantined-in', subject))

-- Deleting comes first, which lets this script run on a Redis that is full.
call('UNLINK', key('seen', subject), key('log', subject), key('dead-of', subject))
each_lane(function(subscriber, lane, from)
  local _, source = source_of(subscriber, lane)
  for _, event in ipairs(optional('LRANGE', source, from, -1) or {}) do
    if not is_skipped(event, subscriber) then add_backlog(subscriber, type_of(event) or '', -1) end
  end
  drop_replay(subscriber, lane)
  optional('ZREM', key('owed', subscriber), lane)
  call('HDEL', key('lanes', subscriber), lane)
  optional('HDEL', key('attempts', subscriber), lane)
end)
for index = 1, #dead, 2 do
  local subscriber = string.match(dead[index], '^(%S+) %d+$')
  if subscriber then unlist_dead(subscriber, dead[index + 1]) end
end
for _, webhook in ipairs(quarantined_from) do
  call('UNLINK', key('quarantined', subject .. ':' .. webhook))
  optional('HDEL', key('quarantined-from', webhook), subject)
end
leave_place(subject)
for kind in words('events artifacts outcomes parked quarantined-in head') do call('UNLINK', key(kind, subject)) end
run_commands()

if mode == 'erase' then
  call('HSET', key('head', subject), 'version', 'erased')
  call('PEXPIRE', key('head', subject), tombstone_ms)
end
return 'done'
