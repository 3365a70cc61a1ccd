-- Arguments: subscriber, the cursor of a scan.
-- Result: the next cursor.
-- Makes some of the lanes due that are waiting for another attempt. One that a process holds keeps its lease.
local subscriber, now = arg(), clock()
local scan = call('HSCAN', key('attempts', subscriber), arg(), 'COUNT', 200)
for index = 1, #scan[2], 2 do
  local lane = scan[2][index]
  local _, holder = parse_lane(call('HGET', key('lanes', subscriber), lane))
  if holder == '' then call('ZADD', key('owed', subscriber), 'XX', 'LT', now, lane) end
end
publish(base .. 'events', '')
return scan[1]
