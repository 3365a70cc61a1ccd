-- Arguments: subscriber, the cursor of a scan, two times in ISO form.
-- Result: the next cursor.
-- Wakes some of the lanes whose first failure came between those times.
local subscriber, cursor, since, before, now = arg(), arg(), arg(), arg(), clock()
local scan = call('HSCAN', key('attempts', subscriber), cursor, 'COUNT', 200)
for index = 1, #scan[2], 2 do
  local first_at = string.match(scan[2][index + 1], '"at":"([^"]+)"') or since
  if first_at >= since and first_at <= before then wake_lane(subscriber, scan[2][index], now) end
end
signal(subscriber)
return scan[1]
