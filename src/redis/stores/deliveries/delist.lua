-- Arguments: subscriber.
-- Result: none.
-- Forgets a subscriber, and all that it is owed.
local subscriber = arg()
call('HDEL', key('subscribers'), subscriber)
call('HDEL', key('filters'), subscriber)
for _, lane in ipairs(optional('HKEYS', key('lanes', subscriber)) or {}) do drop_replay(subscriber, lane) end
for kind in words('owed left lanes attempts backlog replays') do call('UNLINK', key(kind, subscriber)) end
signal(subscriber)
