-- Arguments: subscriber, its state, its filter, and optionally a time since which events are owed to it.
-- Result: none.
-- The time is for a subscriber that Redis has forgotten while it was running.
local subscriber, state, filter, since = arg(), arg(), arg(), arg()
local known = call('HGET', key('subscribers'), subscriber)
-- Writing nothing lets a subscriber start, and drain, on a Redis that is full.
if known == state and (call('HGET', key('filters'), subscriber) or '') == filter then return end
call('HSET', key('subscribers'), subscriber, state)
if filter == '' then call('HDEL', key('filters'), subscriber) else call('HSET', key('filters'), subscriber, filter) end

if since and not known then
  local now = clock()
  for _, entry in ipairs(call('XRANGE', key('feed'), since, '+')) do
    for subject, seq in string.gmatch(entry[2][2], '(%S+)#(%d+)') do
      local event = call('LINDEX', key('events', subject), seq - 1)
      if event then
        call('HSETNX', key('lanes', subscriber), subject, seq - 1)
        call('ZADD', key('owed', subscriber), now, subject)
        add_backlog(subscriber, type_of(event), 1)
      end
    end
  end
end
publish(base .. 'events', '')
