-- Arguments: for each count, a list of sorted sets.
-- Result: for each, how many members are in all of its sets.
local counts = {}
while position < #ARGV do
  local first, last = list()
  local size
  if first == last then
    size = call('ZCARD', ARGV[first])
  else
    size = redis.pcall('ZINTERCARD', last - first + 1, unpack(ARGV, first, last))
    -- Redis 6.2 has no ZINTERCARD.
    if type(size) ~= 'number' then size = #call('ZINTER', last - first + 1, unpack(ARGV, first, last)) end
  end
  counts[#counts + 1] = size
end
return counts
