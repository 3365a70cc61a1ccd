-- Arguments: none.
-- Result: { Redis's own time in ms, the epoch of the data, the pace that a test has given the clock }.
return { clock() - ahead_ms, unpack(call('HMGET', key('meta'), 'epoch', 'pace')) }
