-- Arguments: those of lanes.lua, how many lanes to take, the longest run, and 'untried' to take only the newest lane
--   that has not failed yet.
-- Result: { the claims, when another lane is due, whether the subscriber is known }.
-- A claim is a run, its failed attempts, and whether it is newly leased. A lane that is due but not waiting is only put
-- off, and comes with its next event: the lane's rules decide what follows.
local MAX_LANES = 1000
local MAX_PASSED = 200
local limit, most, only = math.min(count(), MAX_LANES), count(), arg()
if subscriber_state() ~= 'active' or call('EXISTS', lanes_key, owed_key) == 0 then
  return { {}, false, subscriber_state() ~= false }
end
expect(lanes_key, 'hash')
expect(owed_key, 'zset')
expect(attempts_key, 'hash')

-- New events go before replays, even if those have been due for longer.
local function due_lanes()
  local due = call('ZRANGEBYSCORE', owed_key, '-inf', now, 'LIMIT', 0, limit)
  if #due < limit or not string.find(table.concat(due), '#', 1, true) then return due end
  local chosen, replays = {}, {}
  for _, name in ipairs(call('ZRANGEBYSCORE', owed_key, '-inf', now, 'LIMIT', 0, limit + MAX_PASSED)) do
    table.insert(string.find(name, '#', 1, true) and replays or chosen, name)
  end
  for _, name in ipairs(replays) do chosen[#chosen + 1] = name end
  return { unpack(chosen, 1, limit) }
end

local function untried_lane()
  for _, name in ipairs(call('ZREVRANGEBYSCORE', owed_key, now, '-inf', 'LIMIT', 0, MAX_PASSED)) do
    if call('HEXISTS', attempts_key, name) == 0 then return { name } end
  end
  return {}
end

local function claim(name, json)
  local lane = parse_lane(json)
  local subject, source = source_of(subscriber, name)
  local event = lane.state ~= 'waiting' and redis.pcall('LINDEX', source, lane.done)
  if type(event) == 'string' and type_of(event) then
    -- Taking a lane over leases it anew. The pause until then is short, since this claim's answer may be lost.
    local pause_ms = lane.state == 'leased' and lease_ms / 4 or lease_ms
    return stored_run(name, set_lane(name, json, now + pause_ms), subject, event, {}), false
  end
  return advance(name, { state = 'waiting', done = lane.done, doubted = lane.doubted }, most), true
end

if (optional('ZCARD', key('left', subscriber)) or 0) > 0 then
  for pattern in words(handled) do
    take_left(subscriber, string.match(pattern, '^(.*)%*$') or pattern .. ' ', limit, now)
  end
end

local claims = {}
local due = only == 'untried' and untried_lane() or due_lanes()
if #due > 0 then
  local lanes, failures = call('HMGET', lanes_key, unpack(due)), call('HMGET', attempts_key, unpack(due))
  for index, name in ipairs(due) do
    local run, is_leased = claim(name, lanes[index])
    if type(run) == 'table' then claims[#claims + 1] = { run, attempts[name] == nil and failures[index], is_leased } end
    if bytes > MAX_BYTES then break end
  end
  save_lanes()
elseif call('HLEN', lanes_key) > call('ZCARD', owed_key) then
  -- The set of due times was damaged or deleted.
  for _, name in ipairs(call('HKEYS', lanes_key)) do call('ZADD', owed_key, 'NX', now, name) end
end
return { claims, tonumber(call('ZRANGE', owed_key, 0, 0, 'WITHSCORES')[2]) or false, true }
