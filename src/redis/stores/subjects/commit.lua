-- Arguments: the new version, then for each subject a list: subject, version read, bytes added, traits, head start in ms,
--   head fields, dedupe keys, events, commands, counters, log entries, and for each of those its push's verdict and its
--   line in the shared log, if that is not the entry itself.
-- Result: for each subject 'committed', 'conflict' (its version has changed) or { damaged }.
-- Writes the record, its events and dedupe keys, and marks each subscriber as having events to get.
local FEED_LENGTH = 10000
local TASK_LOG_LENGTH = 1000
local version, now = arg(), clock()
local subscribers = call('HKEYS', key('subscribers'))
local feed_lines = {}
local filters = #subscribers > 0 and call('HMGET', key('filters'), unpack(subscribers))
local lanes_keys, opened, emitted = {}, {}, {}
for index, subscriber in ipairs(subscribers) do
  lanes_keys[index], opened[index], emitted[index] = key('lanes', subscriber), {}, {}
end

-- See filters.ts.
local function passes(filter, subject, traits)
  local agents, labels = string.match(filter, '^(.*)|(.*)$')
  local function has(text, word) return string.find(text, ' ' .. word .. ' ', 1, true) end
  if agents ~= '' and not has(' ' .. agents .. ' ', string.match(subject, '^[^:]*')) then return false end
  for label in words(labels) do
    if not has(traits, label) then return false end
  end
  return true
end

local function append_events(subject, traits, due, first, last)
  if last < first then return end
  local length
  in_pieces(first, last, function(...) length = call('RPUSH', key('events', subject), ...) end)
  local kinds = {}
  for index = first, last do
    local kind = type_of(ARGV[index])
    kinds[kind] = (kinds[kind] or 0) + 1
    feed_lines[#feed_lines + 1] = string.format('%s#%d', subject, length - last + index)
  end
  for index, lanes_key in ipairs(lanes_keys) do
    -- A lane that is open runs through all new events, whatever the filter says by now.
    if not filters[index] or passes(filters[index], subject, traits) or call('HEXISTS', lanes_key, subject) == 1 then
      local counts, scores = emitted[index], opened[index]
      for kind, amount in pairs(kinds) do counts[kind] = (counts[kind] or 0) + amount end
      if call('HSETNX', lanes_key, subject, length - (last - first + 1)) == 1 then
        scores[#scores + 1], scores[#scores + 2] = due, subject
      end
    end
  end
end

local function append_log(subject, first, last)
  local length
  in_pieces(first, last, function(...) length = optional('RPUSH', key('log', subject), ...) end)
  if (length or 0) > TASK_LOG_LENGTH then call('LTRIM', key('log', subject), -TASK_LOG_LENGTH, -1) end
  local agent = string.match(subject, '^[^:]*')
  for index = first, last do
    local push_verdict, line = arg(), arg()
    if push_verdict ~= '' then
      log_push(line ~= '' and line or subject .. ' ' .. ARGV[index])
      tally(agent, push_verdict, 1)
    end
  end
end

local added_bytes = 0
local results = each_isolated(function()
  local subject, expected, bytes, traits, head_start = arg(), arg(), count(), arg(), count()
  if (call('HGET', key('head', subject), 'version') or '') ~= expected then return 'conflict' end

  local fields_first, fields_last = list()
  local seen_first, seen_last = list()
  local events_first, events_last = list()
  local run_commands = checked_commands()
  expect(key('seen', subject), 'set')
  expect(key('events', subject), 'list')
  for _, lanes_key in ipairs(lanes_keys) do expect(lanes_key, 'hash') end

  -- A full Redis refuses a script's first write or none, so the first is one that it would refuse.
  call('HSET', key('head', subject), 'version', version, unpack(ARGV, fields_first, fields_last))
  added_bytes = added_bytes + bytes
  run_commands()
  append_events(subject, traits, now - head_start, events_first, events_last)
  in_pieces(seen_first, seen_last, function(...) call('SADD', key('seen', subject), ...) end)

  for _ = 1, count() do optional('HINCRBY', key('counters'), arg(), 1) end
  append_log(subject, list())
  return 'committed'
end)

for index, subscriber in ipairs(subscribers) do
  -- claim.lua rebuilds this set from the lanes.
  call_with('ZADD', key('owed', subscriber), opened[index], optional)
  for kind, amount in pairs(emitted[index]) do add_backlog(subscriber, kind, amount) end
end
count_bytes('live', added_bytes)
save_tally(now)
append_lines('feed', feed_lines, FEED_LENGTH)
if #feed_lines > 0 then publish(base .. 'events', '') end
return results
