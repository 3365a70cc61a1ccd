-- What claiming and settling share.
local MAX_SKIPPED = 500
local MAX_BYTES = 4194304
local bytes = 0
local subscriber, lease_ms, now = arg(), count(), clock()
local wanted, passed = {}, {}
for pattern in words(arg()) do wanted[pattern] = true end
local active = call('HGET', key('subscribers'), subscriber) == 'active'

local function wants(kind)
  return wanted['*'] or wanted[kind] or wanted[string.match(kind, '^[^.]*') .. '.*']
end

local function pass(kind)
  passed[kind] = (passed[kind] or 0) + 1
end

local function save_backlog()
  for kind, amount in pairs(passed) do add_backlog(subscriber, kind, -amount) end
end

local function park(lane, state, due)
  call('HSET', key('lanes', subscriber), lane, state)
  call('ZADD', key('owed', subscriber), due, lane)
end

-- Leases the lane to `token` and returns its next wanted event. With no token, or once
-- this answer is large, only parks it.
-- Returns 'idle' if nothing is owed any more, and 'parked' if the lane waits for another claim.
local function advance(lane, done, token)
  local subject, replayed = string.match(lane, '^(.*)#(%d+)$')
  subject = subject or lane
  for _ = 1, MAX_SKIPPED do
    local event = not (replayed and done >= tonumber(replayed)) and redis.pcall('LINDEX', key('events', subject), done)
    if type(event) ~= 'string' then
      drop_lane(subscriber, lane)
      if replayed then call('HDEL', key('dead-of', subject), subscriber .. ' ' .. replayed .. ' replay') end
      return 'idle'
    end
    if replayed or wants(type_of(event)) then
      if not token or bytes > MAX_BYTES then break end
      bytes = bytes + #event
      park(lane, done .. ' ' .. token, now + lease_ms)
      return { lane, event, call('HGET', key('head', subject), 'about'), call('HGET', key('attempts', subscriber), lane) }
    end
    pass(type_of(event))
    done = done + 1
  end
  park(lane, done, now)
  return 'parked'
end
