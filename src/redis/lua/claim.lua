-- Leases due lanes. Returns their next events, and the milliseconds until another is due (-1: none).
local MAX_LANES = 1000
local token, limit = arg(), math.min(count(), MAX_LANES)
if not active then return { {}, -1 } end

local claimed = {}
local due = call('ZRANGEBYSCORE', owed_key, '-inf', now, 'LIMIT', 0, limit)
if #due > 0 then
  local stored, attempts = call('HMGET', lanes_key, unpack(due)), call('HMGET', attempts_key, unpack(due))
  for index, lane in ipairs(due) do
    local result = advance(lane, parse_lane(stored[index]) or 0, token)
    if type(result) == 'table' then
      result[4] = attempts[index]
      claimed[#claimed + 1] = result
    end
    if bytes > MAX_BYTES then break end
  end
  save_lanes()
end

local next_due = call('ZRANGE', owed_key, 0, 0, 'WITHSCORES')[2]
return { claimed, next_due and math.max(0, next_due - now) or -1 }
