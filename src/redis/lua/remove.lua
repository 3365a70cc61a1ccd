-- Removes a subject whose version is still the one that was read. Modes: 'check' only says whether
-- 'expire' would; 'expire' spares a subject that a subscriber is owed; 'erase' leaves a tombstone.
local subject, expected, mode, tombstone_ms = arg(), arg(), arg(), count()
if (call('HGET', key('head', subject), 'version') or '') ~= expected then return 'conflict' end

local subscribers = call('HKEYS', key('subscribers'))
local dead = call('HGETALL', key('dead-of', subject))

local function done_in(subscriber, lane)
  return (parse_lane(call('HGET', key('lanes', subscriber), lane)))
end

local function each_lane(visit)
  for _, subscriber in ipairs(subscribers) do
    local done = done_in(subscriber, subject)
    if done then visit(subscriber, subject, done, -1) end
  end
  for index = 1, #dead, 2 do
    local subscriber, seq = string.match(dead[index], '^(%S+) (%d+) replay$')
    if subscriber and done_in(subscriber, dead[index + 1]) then visit(subscriber, dead[index + 1], seq - 1, seq - 1) end
  end
end

if mode ~= 'erase' then
  local owed = false
  each_lane(function() owed = true end)
  for index = 1, #dead, 2 do owed = owed or not string.find(dead[index], ' replay$') end
  if owed then return 'owed' end
  if mode == 'check' then return 'done' end
end

-- Deleting comes first, which lets this script run on a Redis that is full.
call('UNLINK', key('seen', subject), key('log', subject), key('dead-of', subject))
each_lane(function(subscriber, lane, from, to)
  for _, event in ipairs(call('LRANGE', key('events', subject), from, to)) do
    add_backlog(subscriber, type_of(event), -1)
  end
  call('ZREM', key('owed', subscriber), lane)
  call('HDEL', key('lanes', subscriber), lane)
  call('HDEL', key('attempts', subscriber), lane)
end)
for index = 1, #dead, 2 do
  local subscriber = string.match(dead[index], '^(%S+) %d+$')
  if subscriber then unlist_dead(subscriber, dead[index + 1]) end
end
for artifact in words(call('HGET', key('head', subject), 'artifacts')) do
  call('UNLINK', parts_key(subject, artifact))
end
call('UNLINK', key('events', subject), key('head', subject))
run_commands()

if mode == 'erase' then
  call('HSET', key('head', subject), 'version', 'erased')
  call('PEXPIRE', key('head', subject), tombstone_ms)
end
return 'done'
