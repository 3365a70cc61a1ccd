-- Arguments: the new version, then for each subject a list: subject, version read, bytes added, its labels, head start in ms,
--   head fields, dedupe keys, events, each event's labels (none if all have the subject's),
--   commands, counters, log entries, and for each of those its push's verdict and its
--   line in the shared log, if that is not the entry itself.
-- Result: for each subject 'committed', 'conflict' (its version has changed) or { damaged }.
-- Writes the record, its events and dedupe keys, and decides once and for all who is owed each event.
local FEED_LENGTH = 10000
local TASK_LOG_LENGTH = 1000
local version, now = arg(), clock()
local subscribers = call('HKEYS', key('subscribers'))
local feed_lines = {}
local filters = #subscribers > 0 and call('HMGET', key('filters'), unpack(subscribers))
local interests, lanes_keys, opened, emitted = {}, {}, {}, {}
for index, subscriber in ipairs(subscribers) do
  interests[index] = parse_interests(filters[index])
  lanes_keys[index], opened[index], emitted[index] = key('lanes', subscriber), {}, {}
end

local function has(text, word)
  return string.find(' ' .. text .. ' ', ' ' .. word .. ' ', 1, true)
end

local function matches(interest, kind, agent, labels)
  if not interest.matches(kind) or (interest.agents ~= '' and not has(interest.agents, agent)) then return false end
  for label in words(interest.labels) do
    if not has(labels, label) then return false end
  end
  return true
end

local function is_owed(index, kind, agent, labels)
  for _, interest in ipairs(interests[index]) do
    if matches(interest, kind, agent, labels) then return true end
  end
  return false
end

local function append_events(subject, due, first, last, labels_at)
  if last < first then return end
  local agent, kinds, skips, first_owed = string.match(subject, '^[^:]*'), {}, {}, {}
  for at = first, last do kinds[at] = type_of(ARGV[at]) end
  for index, subscriber in ipairs(subscribers) do
    local counts, has_lane = emitted[index], nil
    for at = first, last do
      if is_owed(index, kinds[at], agent, labels_at(at - first)) then
        counts[kinds[at]] = (counts[kinds[at]] or 0) + 1
        first_owed[index], has_lane = first_owed[index] or at, true
      else
        if has_lane == nil then has_lane = call('HEXISTS', lanes_keys[index], subject) == 1 end
        if has_lane then skips[at] = skips[at] and skips[at] .. ' ' .. subscriber or subscriber end
      end
    end
  end
  for at, names in pairs(skips) do
    local start = '{"type":"' .. kinds[at] .. '"'
    ARGV[at] = start .. ',"skip":"' .. names .. '"' .. string.sub(ARGV[at], #start + 1)
  end

  local length
  in_pieces(first, last, function(...) length = call('RPUSH', key('events', subject), ...) end)
  for at = first, last do feed_lines[#feed_lines + 1] = string.format('%s#%d', subject, length - last + at) end
  for index, at in pairs(first_owed) do
    if call('HSETNX', lanes_keys[index], subject, length - last + at - 1) == 1 then
      local scores = opened[index]
      scores[#scores + 1], scores[#scores + 2] = due, subject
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
  local subject, expected, bytes, labels, head_start = arg(), arg(), count(), arg(), count()
  if (call('HGET', key('head', subject), 'version') or '') ~= expected then return 'conflict' end

  local fields_first, fields_last = list()
  local seen_first, seen_last = list()
  local events_first, events_last = list()
  local labels_first, labels_last = list()
  local run_commands = checked_commands()
  expect(key('seen', subject), 'set')
  expect(key('events', subject), 'list')
  for _, lanes_key in ipairs(lanes_keys) do expect(lanes_key, 'hash') end

  -- A full Redis refuses a script's first write or none, so the first is one that it would refuse.
  call('HSET', key('head', subject), 'version', version, unpack(ARGV, fields_first, fields_last))
  added_bytes = added_bytes + bytes
  run_commands()
  append_events(subject, now - head_start, events_first, events_last, function(offset)
    return labels_last < labels_first and labels or ARGV[labels_first + offset]
  end)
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
