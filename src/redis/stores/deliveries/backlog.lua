-- A subscriber's backlog is counted by event type, so that it stays right when its patterns change.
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

-- A lane runs through all later events of its subject. So the commit marks an event with the names of the subscribers
-- that have an open lane and are not owed it. Such an event is in no backlog of theirs.
local function is_skipped(event, subscriber)
  local names = string.match(event, '^{"type":"[^"]+","skip":"([^"]*)"')
  return names ~= nil and string.find(' ' .. names .. ' ', ' ' .. subscriber .. ' ', 1, true) ~= nil
end

-- Reads what `encodeInterests` in filters.ts writes. A part that is empty leaves nothing out.
local function parse_interests(text)
  local interests = {}
  for line in string.gmatch(text or '||', '[^\n]+') do
    local agents, labels, patterns = string.match(line, '^([^|]*)|([^|]*)|(.*)$')
    interests[#interests + 1] = { agents = agents, labels = labels, matches = matcher(patterns == '' and '*' or patterns) }
  end
  return interests
end

-- Returns the function that says whether any process of the subscriber, or its last registration, takes an event type.
local function subscriber_matcher(subscriber)
  local interests
  return function(kind)
    interests = interests or parse_interests(call('HGET', key('filters'), subscriber))
    for _, interest in ipairs(interests) do
      if interest.matches(kind) then return true end
    end
    return false
  end
end

local function add_backlog(subscriber, kind, amount)
  if (optional('HINCRBY', key('backlog', subscriber), kind, amount) or 1) <= 0 then
    call('HDEL', key('backlog', subscriber), kind)
  end
end

-- A lane is one subscriber's way through one subject's events or, for a replay ("subject#id"), through a list of
-- stubs. It exists only while events are owed, and holds "<done>[~<doubted>] [?]<holder>[+<last>]":
--   done     how many events are finished;
--   holder   the token of the process that has the next event in hand. With "?", the lane is only reserved;
--   last     the process has all events up to this one in hand;
--   doubted  the events up to this one were in hand at a death.
local function parse_lane(state)
  local done, doubted, reserved, holder, last = string.match(state or '', '^(%d+)~?(%d*) ?(%??)([^+]*)%+?(%d*)$')
  return tonumber(done), holder, reserved == '?', tonumber(last), tonumber(doubted)
end

-- A process leaves a lane whose next event it has no handler for in the set `left`, as "<type> <lane>".
-- This makes up to `limit` of those due whose entries begin with `prefix`.
local function take_left(subscriber, prefix, limit, now)
  local left = key('left', subscriber)
  for _, entry in ipairs(call('ZRANGEBYLEX', left, '[' .. prefix, '(' .. prefix .. '~', 'LIMIT', 0, limit)) do
    local lane = string.match(entry, ' (.*)$')
    local _, holder = parse_lane(call('HGET', key('lanes', subscriber), lane))
    call('ZREM', left, entry)
    if holder == '' then call('ZADD', key('owed', subscriber), 'XX', 'LT', now, lane) end
  end
end

-- Returns the lane's subject and its list.
local function source_of(subscriber, lane)
  local subject, id = string.match(lane, '^([^#]*)#?(.*)$')
  return subject, id == '' and key('events', subject) or key('stubs', subscriber .. ':' .. lane)
end

-- The stubs are ARGV[first] to ARGV[last].
local function open_replay(subscriber, subject, id, first, last, now)
  local lane = subject .. '#' .. id
  if call('HSETNX', key('lanes', subscriber), lane, 0) == 0 then return end
  local _, stubs = source_of(subscriber, lane)
  in_pieces(first, last, function(...) call('RPUSH', stubs, ...) end)
  -- Keeps the subject from retention until the replay is through, and lets an erasure find the lane.
  optional('HSET', key('dead-of', subject), subscriber .. ' ' .. id .. ' replay', lane)
  call('ZADD', key('owed', subscriber), now, lane)
  local counts = {}
  for index = first, last do
    local kind = type_of(ARGV[index])
    counts[kind] = (counts[kind] or 0) + 1
  end
  for kind, amount in pairs(counts) do add_backlog(subscriber, kind, amount) end
end

local function drop_replay(subscriber, lane)
  local subject, id = string.match(lane, '^([^#]*)#(.*)$')
  if not id then return end
  optional('HDEL', key('dead-of', subject), subscriber .. ' ' .. id .. ' replay')
  call('UNLINK', key('stubs', subscriber .. ':' .. lane))
end

-- Puts on record what became of some consecutive events: 'delivered', 'unwanted' or 'discarded'.
-- There may be one entry for each event, so it is short: "<subscriber> <from> <how many more> <initial> <second>".
local function save_outcome(subscriber, subject, from, to, outcome, now)
  local initial = outcome == 'discarded' and 'x' or string.sub(outcome, 1, 1)
  local entry = string.format('%s %d %d %s %d', subscriber, from, to - from, initial, now / 1000)
  optional('RPUSH', key('outcomes', subject), entry)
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
