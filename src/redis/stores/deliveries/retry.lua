-- Arguments: subscriber, the cursor of a scan, a time in ISO form.
-- Result: the next cursor.
-- Makes some of the lanes due whose first failure came at or after that time. One that a process holds keeps its lease.
local subscriber, cursor, since, now = arg(), arg(), arg(), clock()
local scan = call('HSCAN', key('attempts', subscriber), cursor, 'COUNT', 200)
for index = 1, #scan[2], 2 do
  local lane, first_at = scan[2][index], string.match(scan[2][index + 1], '"at":"([^"]+)"') or since
  local _, holder = parse_lane(call('HGET', key('lanes', subscriber), lane))
  if holder == '' and first_at >= since then call('ZADD', key('owed', subscriber), 'XX', 'LT', now, lane) end
end
publish(base .. 'events', '')
return scan[1]
