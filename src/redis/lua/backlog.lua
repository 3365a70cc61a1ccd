-- A subscriber's backlog is counted by event type, so that it stays right when its filter changes.
local function type_of(event)
  return string.match(event, '^{"type":"([^"]+)"')
end

local function add_backlog(subscriber, kind, amount)
  if call('HINCRBY', key('backlog', subscriber), kind, amount) <= 0 then
    call('HDEL', key('backlog', subscriber), kind)
  end
end

-- A lane is one subscriber's way through one subject's events, or through one replayed event
-- ("subject#seq"). It exists only while events are owed, and holds "<last seq done> <lease token>".
local function parse_lane(state)
  local done, token = string.match(state or '', '^(%d+) ?(.*)$')
  return tonumber(done), token
end

-- A dead letter's entry is "<time>:<id>", and sorts by time.
local function unlist_dead(subscriber, entry)
  call('HDEL', key('dead'), string.sub(entry, 15))
  call('ZREM', key('dead-index', ''), entry)
  return call('ZREM', key('dead-index', subscriber), entry) == 1
end
