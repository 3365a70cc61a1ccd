-- What the scripts share that move a subject between its places: live, packed and archived.
local function count_bytes(place, amount)
  amount = tonumber(amount) or 0
  if amount ~= 0 then optional('HINCRBY', key('counters'), 'bytes ' .. place, amount) end
end

-- Takes a subject's content off the counts, wherever it is. Its object, if it has one, is due to be deleted at
-- `delete_at`, and is returned.
local function move_out(subject, delete_at)
  local head = key('head', subject)
  local pack_bytes = call('HSTRLEN', head, 'pack')
  local stored = call('HMGET', head, 'bytes', 'object', 'objectBytes')
  -- Removing comes first, which lets the script run on a Redis that is full.
  call('HDEL', head, 'place', 'pack', 'object', 'objectBytes', 'checksum')
  if pack_bytes > 0 then
    optional('ZREM', key('packed'), subject)
    count_bytes('packed', -pack_bytes)
  elseif stored[2] then
    optional('ZADD', key('objects'), delete_at, stored[2])
    publish(key('objects'), delete_at)
    count_bytes('archived', -stored[3])
    return stored[2]
  else
    count_bytes('live', -(stored[1] or 0))
  end
end

-- Takes a file off the counts, by its entry. Its object, if it has one, is due to be deleted now.
local function drop_file(entry)
  local size, object = string.match(entry, '^(%d+) (.*)$')
  if not size then return end
  count_bytes(object == '' and 'live' or 'archived', -size)
  if object == '' then return end
  optional('ZADD', key('objects'), 0, object)
  publish(key('objects'), 0)
end

-- For a subject that is being removed: its files, its object, and those that it had before, are due to be deleted now.
local function leave_place(subject)
  move_out(subject, 0)
  for _, entry in ipairs(optional('HVALS', key('files', subject)) or {}) do drop_file(entry) end
  call('UNLINK', key('files', subject), key('file-bytes', subject))
  for object in words(call('HGET', key('head', subject), 'replaced')) do
    optional('ZADD', key('objects'), 'XX', 0, object)
    publish(key('objects'), 0)
  end
end
