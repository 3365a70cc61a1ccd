-- Arguments: those of handover.lua, the new version, then for each subject a list: subject, version read, bytes added, its labels, its agents,
--   head start in ms, head fields, dedupe keys, events, each event's labels (none if all have the subject's),
--   commands, counters, log entries, and for each of those its push's verdict and its
--   line in the shared log, if that is not the entry itself.
-- Result: for each subject 'conflict' (its version has changed), { damaged }, or the runs that were handed over, each as
--   { subscriber, the lane's JSON, how many of the new events come before the run, how many are in it }.
-- Writes the record, its events and dedupe keys, and decides once and for all who is owed each event.
local FEED_LENGTH = 10000
local TASK_LOG_LENGTH = 1000
local version, now = arg(), clock()
local filters = call('HGETALL', key('filters'))
-- By subscriber: the due times of its new lanes, and how many events of each type it has been owed.
local feed_lines, opened, owed_counts, is_woken = {}, {}, {}, {}

local function wants(interests, kind, agents, labels)
  for wanted_agents, wanted_labels, patterns in each_interest(interests) do
    local is_match = wanted_agents == ''
    for agent in words(is_match and '' or agents) do is_match = is_match or has_word(wanted_agents, agent) end
    is_match = is_match and matches(patterns, kind)
    for label in words(is_match and wanted_labels or '') do is_match = is_match and has_word(labels, label) end
    if is_match then return true end
  end
  return false
end

-- The subscribers that are owed such an event, as a set. The events of a batch are much alike, so it is remembered.
local known_owed = {}
local function owed_to(kind, agents, labels)
  local id = kind .. '|' .. agents .. '|' .. labels
  if not known_owed[id] then
    known_owed[id] = {}
    for at = 1, #filters, 2 do known_owed[id][filters[at]] = wants(filters[at + 1], kind, agents, labels) or nil end
  end
  return known_owed[id]
end

-- Decides who is owed each event, and writes nothing. `readers` names all who have had a lane in this subject, so that
-- the other subscribers cost no command. Returns each event's subscribers, and each subscriber's first event.
local function decide_owed(subject, agents, readers, first, last, labels_at)
  local owed, first_owed, has_lane = {}, {}, {}
  for at = first, last do
    local kind, skipped = type_of(ARGV[at]), {}
    owed[at] = owed_to(kind, agents, labels_at(at - first))
    for name in pairs(owed[at]) do
      expect(key('lanes', name), 'hash')
      first_owed[name], has_lane[name] = first_owed[name] or at, true
      if not has_word(readers, name) then readers = readers .. ' ' .. name end
    end
    for name in words(readers) do
      if has_lane[name] == nil then has_lane[name] = call('HEXISTS', key('lanes', name), subject) == 1 end
      if has_lane[name] and not owed[at][name] then skipped[#skipped + 1] = name end
    end
    if #skipped > 0 then
      local start = '{"type":"' .. kind .. '"'
      ARGV[at] = start .. ',"skip":"' .. table.concat(skipped, ' ') .. '"' .. string.sub(ARGV[at], #start + 1)
    end
  end
  return owed, first_owed, readers
end

local function append_events(subject, due_at, first, last, owed, first_owed)
  local length
  in_pieces(first, last, function(...) length = call('RPUSH', key('events', subject), ...) end)
  for at = first, last do
    feed_lines[#feed_lines + 1] = string.format('%s#%d', subject, length - last + at)
    local kind = type_of(ARGV[at])
    for name in pairs(owed[at]) do
      owed_counts[name] = owed_counts[name] or {}
      owed_counts[name][kind] = (owed_counts[name][kind] or 0) + 1
    end
  end
  local runs = {}
  for name, at in pairs(first_owed) do
    local done, taken = length - last + at - 1, run_length(name, at, last, owed)
    local lane = taken > 0 and leased_lane(name, done, taken) or waiting_lane(done)
    if call('HSETNX', key('lanes', name), subject, lane) == 1 then
      local scores = opened[name] or {}
      opened[name], scores[#scores + 1], scores[#scores + 2] = scores, taken > 0 and now + lease_ms or due_at, subject
      if taken > 0 then
        runs[#runs + 1], takers[name].places = { name, lane, at - first, taken }, takers[name].places - 1
      else
        is_woken[name] = true
      end
    end
  end
  return runs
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
  local subject, expected, bytes, labels, agents, head_start = arg(), arg(), count(), arg(), arg(), count()
  local stored = call('HMGET', key('head', subject), 'version', 'readers')
  if (stored[1] or '') ~= expected then return 'conflict' end

  local fields_first, fields_last = list()
  local seen_first, seen_last = list()
  local events_first, events_last = list()
  local labels_first, labels_last = list()
  local run_commands = checked_commands()
  expect(key('seen', subject), 'set')
  expect(key('events', subject), 'list')
  local function labels_at(offset) return labels_last < labels_first and labels or ARGV[labels_first + offset] end
  local owed, first_owed, readers = decide_owed(subject, agents, stored[2] or '', events_first, events_last, labels_at)

  -- A full Redis refuses a script's first write or none, so the first is one that it would refuse.
  call('HSET', key('head', subject), 'version', version, 'readers', readers, unpack(ARGV, fields_first, fields_last))
  added_bytes = added_bytes + bytes
  run_commands()
  local runs = append_events(subject, now - head_start, events_first, events_last, owed, first_owed)
  in_pieces(seen_first, seen_last, function(...) call('SADD', key('seen', subject), ...) end)

  for _ = 1, count() do optional('HINCRBY', key('counters'), arg(), 1) end
  append_log(subject, list())
  return runs
end)

local woken = {}
for name, counts in pairs(owed_counts) do
  -- claim.lua rebuilds this set from the lanes.
  call_with('ZADD', key('owed', name), opened[name] or {}, optional)
  for kind, amount in pairs(counts) do add_backlog(name, kind, amount) end
  woken[#woken + 1] = is_woken[name] and name
end
count_bytes('live', added_bytes)
save_tally(now)
append_lines('feed', feed_lines, FEED_LENGTH)
if #feed_lines > 0 then signal(table.concat(woken, ' ')) end
return results
