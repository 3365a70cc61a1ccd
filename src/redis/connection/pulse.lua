-- Arguments: none.
-- Result: { Redis's time in ms, the epoch of the data }. The epoch changes or goes when Redis loses its data.
return { clock(), call('HGET', key('meta'), 'epoch') }
