-- Arguments: subject, the file's SHA-256, its size, the entry that it had or '', its object or '', when that object was
--   due to be deleted, when retention starts for a subject that never gets a record. With no object, the bytes come beside them.
-- Result: 'kept'; or 'unwanted' or 'late', and the object is now due to be deleted.
-- Gives a subject a file. Removing the subject removes it again.
local subject, sha256, size, expected, object, due, retained_from = arg(), arg(), count(), arg(), arg(), count(), arg()
local head, files = key('head', subject), key('files', subject)
local entry = string.format('%d %s', size, object)
local current = call('HGET', files, sha256) or ''
-- The client may send a script again after a lost connection.
if current == entry then return 'kept' end

local is_wanted = current == expected and call('HGET', head, 'version') ~= 'erased'
if object ~= '' then
  -- If the object's time has changed, another worker may be deleting it.
  local is_late = tonumber(call('ZSCORE', key('objects'), object)) ~= due
  -- Removing comes first, which lets this run on a Redis that is full.
  call('ZREM', key('objects'), object)
  call('ZADD', key('objects'), is_wanted and not is_late and '+inf' or 0, object)
  if is_late or not is_wanted then publish(key('objects'), 0) end
  if is_wanted and is_late then return 'late' end
end
if not is_wanted then return 'unwanted' end

if object == '' then
  call('HSET', key('file-bytes', subject), sha256, packed[3])
  call('ZADD', key('files-in-redis'), clock(), subject)
  publish(key('files-in-redis'), 0)
else
  call('HDEL', key('file-bytes', subject), sha256)
end
if current ~= '' then drop_file(current) end
call('HSET', files, sha256, entry)
count_bytes(object == '' and 'live' or 'archived', size)
-- The news that brings the file is not queued yet, and a crash may keep it from ever being.
if call('HEXISTS', head, 'head') == 0 then call('ZADD', key('retained'), 'NX', retained_from, subject) end
return 'kept'
