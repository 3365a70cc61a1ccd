-- Arguments: subject, version read, new version, the object's name, its checksum, when it was due to be deleted.
-- Result: 1 if the object has taken the place of the subject's pack, 0 if it is now due to be deleted.
-- An object's score is when it may be deleted. If that has changed, another worker may be deleting it.
local subject, expected, version, object, checksum, due = arg(), arg(), arg(), arg(), arg(), count()
local head = key('head', subject)
-- The client may send a script again after a lost connection.
if call('HGET', head, 'object') == object then return 1 end
if call('HGET', head, 'version') ~= expected or tonumber(call('ZSCORE', key('objects'), object)) ~= due then
  -- Removing comes first, which lets this script run on a Redis that is full.
  call('ZREM', key('objects'), object)
  call('ZADD', key('objects'), 0, object)
  publish(key('objects'), 0)
  return 0
end

local bytes = call('HSTRLEN', head, 'pack')
move_out(subject)
call('HSET', head, 'version', version, 'place', 'archived')
call('HSET', head, 'object', object, 'objectBytes', bytes, 'checksum', checksum)
call('ZADD', key('objects'), '+inf', object)
count_bytes('archived', bytes)
return 1
