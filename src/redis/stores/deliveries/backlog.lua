-- What all scripts share that open, count or close lanes. `src/delivery/lane.ts` describes a lane.
local MAX_RUN_BYTES = 65536
-- A run ends at any other event, so that a question or an ending never comes again after a later event.
local PROGRESS = { ['task.submitted'] = true, ['task.working'] = true, ['artifact.updated'] = true }

local function type_of(event)
  return string.match(event, '^{"type":"([^"]+)"')
end

local function has_word(text, word)
  return string.find(' ' .. text .. ' ', ' ' .. word .. ' ', 1, true) ~= nil
end

-- Whether some patterns, such as "task.* artifact.completed", match an event type.
local function matches(patterns, kind)
  return patterns == '*' or has_word(patterns, kind) or has_word(patterns, string.match(kind, '^[^.]*') .. '.*')
    or has_word(patterns, '*')
end

-- A lane runs through all later events of its subject. So the commit marks an event with the names of the subscribers
-- that have an open lane and are not owed it. Such an event is in no backlog of theirs.
local function is_skipped(event, subscriber)
  return has_word(string.match(event, '^{"type":"[^"]+","skip":"([^"]*)"') or '', subscriber)
end

-- Iterates over the agents, labels and patterns of each line that `encodeInterests` in filters.ts has written.
local function each_interest(text)
  return string.gmatch(text or '||*', '([^|\n]*)|([^|\n]*)|([^\n]*)')
end

-- The patterns of all the subscriber's processes, and of its last registration.
local function patterns_of(subscriber)
  local all = {}
  for _, _, patterns in each_interest(call('HGET', key('filters'), subscriber)) do all[#all + 1] = patterns end
  return table.concat(all, ' ')
end

-- A backlog is counted by event type, so that it stays right when the subscriber's patterns change.
local function add_backlog(subscriber, kind, amount)
  if (optional('HINCRBY', key('backlog', subscriber), kind, amount) or 1) <= 0 then
    call('HDEL', key('backlog', subscriber), kind)
  end
end

local function waiting_lane(done)
  return '{"state":"waiting","done":' .. done .. '}'
end

-- A lane that is damaged starts again, since a second delivery is better than none.
local function parse_lane(json)
  local is_json, lane = pcall(cjson.decode, json)
  return is_json and type(lane) == 'table' and lane.done and lane or { state = 'waiting', done = 0 }
end

-- Makes a lane due now, unless it is leased.
local function wake_lane(subscriber, name, now)
  if parse_lane(call('HGET', key('lanes', subscriber), name)).state == 'leased' then return end
  call('ZADD', key('owed', subscriber), 'XX', 'LT', now, name)
end

-- Wakes the processes of the subscribers with these names. The readers of the feed listen too.
local function signal(names)
  publish(key('events'), names)
end

-- A process that has no handler for a lane's next event lists the lane in the set `left`, as "<type> <lane>".
-- This wakes up to `limit` of those whose entries begin with `prefix`.
local function take_left(subscriber, prefix, limit, now)
  local left = key('left', subscriber)
  for _, entry in ipairs(call('ZRANGEBYLEX', left, '[' .. prefix, '(' .. prefix .. '~', 'LIMIT', 0, limit)) do
    call('ZREM', left, entry)
    wake_lane(subscriber, string.match(entry, ' (.*)$'), now)
  end
end

-- Returns the lane's subject, and the list that it runs through. A replay's lane is named "<subject>#<id>".
local function source_of(subscriber, lane)
  local mark = string.find(lane, '#', 1, true)
  if not mark then return lane, key('events', lane) end
  return string.sub(lane, 1, mark - 1), key('stubs', subscriber .. ':' .. lane)
end

-- The stubs are ARGV[first] to ARGV[last].
local function open_replay(subscriber, subject, id, first, last, now)
  local lane = subject .. '#' .. id
  if call('HSETNX', key('lanes', subscriber), lane, waiting_lane(0)) == 0 then return end
  local _, stubs = source_of(subscriber, lane)
  call_on('RPUSH', stubs, ARGV, first, last)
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
