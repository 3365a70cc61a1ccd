-- Arguments: subscriber, lease in ms, event patterns, the taker's token, how many lanes to take, the longest run,
--   and 'untried' to take only the newest lane that has not failed yet.
-- Result: { leases, ms until another lane is due (-1: none), whether the subscriber is known }.
-- A lease is what `advance` returns, then its attempts and `how`. That is '' as a rule, and otherwise:
--   'died'   another process had this event in hand when its lease ran out;
--   'own'    the taker itself had;
--   'alone'  the event was in hand at two deaths, so the lane is reserved until it can run alone.
local MAX_LANES = 1000
local REPLAYS_PASSED = 200
local DEATHS_BEFORE_ALONE = 2
local MAX_TRIED_PASSED = 200
local limit, most, only = math.min(count(), MAX_LANES), count(), arg()
if not active or call('EXISTS', lanes_key, owed_key) == 0 then return { {}, -1, enlisted ~= false } end
open_lanes()

local function how_to_lease(lane, attempts)
  if lane.holder == token then return 'own' end
  if lane.holder and lane.holder ~= '' and not lane.reserved then return 'died' end
  local _, deaths = string.gsub(attempts or '', '"died":true', '')
  return deaths >= DEATHS_BEFORE_ALONE and 'alone' or ''
end

-- New events go before replays, even if those have been due for longer.
local function due_lanes()
  local due = call('ZRANGEBYSCORE', owed_key, '-inf', now, 'LIMIT', 0, limit)
  if #due < limit or not string.find(table.concat(due), '#', 1, true) then return due end
  local chosen, replays = {}, {}
  for _, lane in ipairs(call('ZRANGEBYSCORE', owed_key, '-inf', now, 'LIMIT', 0, limit + REPLAYS_PASSED)) do
    table.insert(string.find(lane, '#', 1, true) and replays or chosen, lane)
  end
  for _, lane in ipairs(replays) do chosen[#chosen + 1] = lane end
  return { unpack(chosen, 1, limit) }
end

local function untried_lane()
  for _, lane in ipairs(call('ZREVRANGEBYSCORE', owed_key, now, '-inf', 'LIMIT', 0, MAX_TRIED_PASSED)) do
    if call('HEXISTS', attempts_key, lane) == 0 then return { lane } end
  end
  return {}
end

if (optional('ZCARD', key('left', subscriber)) or 0) > 0 then
  for pattern in words(patterns) do
    take_left(subscriber, string.match(pattern, '^(.*)%*$') or pattern .. ' ', limit, now)
  end
end

local claimed = {}
local due = only == 'untried' and untried_lane() or due_lanes()
if #due > 0 then
  local stored, attempts = call('HMGET', lanes_key, unpack(due)), call('HMGET', attempts_key, unpack(due))
  for index, name in ipairs(due) do
    local lane = read_lane(name, stored[index])
    local how, reserved, last = how_to_lease(lane, attempts[index]), lane.reserved, lane.last
    local result = advance(lane, lane.done or 0, how == '' and most or 1)
    if type(result) == 'table' then
      lane.reserved = how == 'alone' or (how == 'own' and reserved)
      if how == 'own' then lane.last = last end
      if how == 'died' then lane.doubted = last or lane.doubted end
      result[6], result[7] = not lane.has_passed and attempts[index], how
      claimed[#claimed + 1] = result
    end
    if bytes > MAX_BYTES then break end
  end
  save_lanes()
elseif call('HLEN', lanes_key) > call('ZCARD', owed_key) then
  -- The set of due times was damaged or deleted.
  for _, lane in ipairs(call('HKEYS', lanes_key)) do call('ZADD', owed_key, 'NX', now, lane) end
end

local next_due = call('ZRANGE', owed_key, 0, 0, 'WITHSCORES')[2]
return { claimed, next_due and math.max(0, next_due - now) or -1, true }
