-- A subscriber's backlog is counted by event type, so that it stays right when its filter changes.
local function type_of(event)
  return string.match(event, '^{"type":"([^"]+)"')
end

-- Returns the function that says whether some patterns, such as "task.* artifact.completed", match an event type.
local function matcher(patterns)
  local wanted = {}
  for pattern in words(patterns) do wanted[pattern] = true end
  return function(kind)
    return wanted['*'] or wanted[kind] or wanted[string.match(kind, '^[^.]*') .. '.*']
  end
end

local function add_backlog(subscriber, kind, amount)
  if (optional('HINCRBY', key('backlog', subscriber), kind, amount) or 1) <= 0 then
    call('HDEL', key('backlog', subscriber), kind)
  end
end

-- A lane is one subscriber's way through one subject's events, or through one replayed event
-- ("subject#seq"). It exists only while events are owed, and holds "<last seq done> <lease token>".
-- A token means that the next event is in a process's hands. With "?" before it, the lane is only reserved.
local function parse_lane(state)
  local done, reserved, token = string.match(state or '', '^(%d+) ?(%??)(.*)$')
  return tonumber(done), token, reserved == '?'
end

local function expect_dead_keys(subscriber, subject)
  expect(key('dead'), 'hash')
  expect(key('dead-of', subject), 'hash')
  expect(key('dead-index', ''), 'zset')
  expect(key('dead-index', subscriber), 'zset')
end

-- A dead letter's entry is "<time>:<id>", and sorts by time.
local function unlist_dead(subscriber, entry)
  call('HDEL', key('dead'), string.sub(entry, 15))
  call('ZREM', key('dead-index', ''), entry)
  return call('ZREM', key('dead-index', subscriber), entry) == 1
end
