-- Arguments: subscriber, its state, its interests.
-- Result: none.
local subscriber, state, interests = arg(), arg(), arg()
-- Writing nothing lets a subscriber start, and drain, on a Redis that is full.
if call('HGET', key('subscribers'), subscriber) == state and call('HGET', key('filters'), subscriber) == interests then
  return
end
call('HSET', key('subscribers'), subscriber, state)
call('HSET', key('filters'), subscriber, interests)
-- The process that an event was left for may be gone.
take_left(subscriber, '', -1, clock())
signal(subscriber)
