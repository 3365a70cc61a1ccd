-- Leases due lanes. Returns their next events, and the milliseconds until another is due (-1: none).
local token, limit = arg(), count()
if not active then return { {}, -1 } end

local claimed = {}
for _, lane in ipairs(call('ZRANGEBYSCORE', key('owed', subscriber), '-inf', now, 'LIMIT', 0, limit)) do
  local result = advance(lane, read_lane(subscriber, lane) or 0, token)
  if type(result) == 'table' then claimed[#claimed + 1] = result end
  if bytes > MAX_BYTES then break end
end
save_backlog()

local due = call('ZRANGE', key('owed', subscriber), 0, 0, 'WITHSCORES')[2]
return { claimed, due and math.max(0, due - now) or -1 }
