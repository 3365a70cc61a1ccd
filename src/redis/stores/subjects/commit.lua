-- Arguments: those of open-lanes.lua, the new version, then for each subject a list: subject, version read, bytes added,
--   its labels, its agents, head start in ms, head fields, dedupe keys, events, each event's labels (none if all have
--   the subject's), commands, counters, log entries, and for each of those its push's verdict and its line in the
--   shared log, if that is not the entry itself.
-- Result: for each subject 'conflict' (its version has changed), { damaged }, or the runs that were handed over, each as
--   { subscriber, the lane's JSON, how many of the new events come before the run, how many are in it }.
-- Writes the record, its events and dedupe keys, and decides once and for all who is owed each event.
local FEED_LENGTH = 10000
local TASK_LOG_LENGTH = 1000
local version, now = arg(), clock()
local filters = call('HGETALL', key('filters'))
-- By subscriber: the subjects that owe it new events, and how many of those are of each type.
local feed_lines, debts, owed_counts = {}, {}, {}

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

-- For such an event: the set of subscribers that are owed it, the subject's readers with those added, and the list of
-- its other readers. The events of a batch are much alike, so this is remembered.
local audiences = {}
local function audience_of(kind, agents, labels, readers)
  local id = kind .. '|' .. agents .. '|' .. labels .. '|' .. readers
  if audiences[id] then return audiences[id] end
  local owed, others = {}, {}
  for at = 1, #filters, 2 do
    local name = filters[at]
    if wants(filters[at + 1], kind, agents, labels) then
      expect(key('lanes', name), 'hash')
      owed[name] = true
      if not has_word(readers, name) then readers = readers .. ' ' .. name end
    end
  end
  for name in words(readers) do others[#others + 1] = not owed[name] and name or nil end
  audiences[id] = { owed = owed, readers = readers, others = others }
  return audiences[id]
end

-- Decides who is owed each event, and writes nothing. `readers` names all who have had a lane in this subject, so that
-- the other subscribers cost no command. Returns each event's type, size and subscribers, and each subscriber's first.
-- `labels_from` is where the events' own labels begin, if they have any.
local function decide_owed(subject, agents, labels, readers, first, last, labels_from)
  local events, first_owed, has_lane = {}, {}, {}
  for at = first, last do
    local kind, skipped = type_of(ARGV[at])
    local audience = audience_of(kind, agents, labels_from and ARGV[labels_from + at - first] or labels, readers)
    readers = audience.readers
    events[#events + 1] = { kind = kind, bytes = #ARGV[at], owed = audience.owed }
    for name in pairs(audience.owed) do first_owed[name] = first_owed[name] or #events end
    for _, name in ipairs(audience.others) do
      if has_lane[name] == nil and not first_owed[name] then
        has_lane[name] = call('HEXISTS', key('lanes', name), subject) == 1
      end
      if has_lane[name] or first_owed[name] then skipped = skipped and skipped .. ' ' .. name or name end
    end
    if skipped then
      local start = '{"type":"' .. kind .. '"'
      ARGV[at] = start .. ',"skip":"' .. skipped .. '"' .. string.sub(ARGV[at], #start + 1)
    end
  end
  return events, first_owed, readers
end

-- `before` is how many events the subject had. Returns the list to which `open_lanes` adds the runs that it hands over.
local function note_debts(subject, before, due_at, events, first_owed)
  for index, event in ipairs(events) do
    feed_lines[#feed_lines + 1] = string.format('%s#%d', subject, before + index)
    for name in pairs(event.owed) do
      owed_counts[name] = owed_counts[name] or {}
      owed_counts[name][event.kind] = (owed_counts[name][event.kind] or 0) + 1
    end
  end
  local runs = {}
  for name, first in pairs(first_owed) do
    debts[name] = debts[name] or {}
    -- The subscriber's lane would begin at `events[first]`, behind `done` events of the subject.
    local done = before + first - 1
    table.insert(debts[name], { subject = subject, events = events, first = first, done = done, due_at = due_at, runs = runs })
  end
  return runs
end

-- Adds the events and the dedupe keys or, if either key is damaged, neither. Returns how many events there were before.
-- A full Redis refuses a script's first write or none, and these are writes that it would refuse.
local function append_events(subject, first, last, seen_first, seen_last)
  local events_key, seen_key, length = key('events', subject), key('seen', subject), 0
  local is_stored, thrown = pcall(function()
    length = call_on('RPUSH', events_key, ARGV, first, last) or 0
    call_on('SADD', seen_key, ARGV, seen_first, seen_last)
  end)
  if is_stored then return length - (last - first + 1) end
  if length > 0 then call('RPOP', events_key, last - first + 1) end
  -- These name the damaged key, which Redis's own error does not.
  expect(events_key, 'list')
  expect(seen_key, 'set')
  error(thrown, 0)
end

local function append_log(subject, first, last)
  local length = call_on('RPUSH', key('log', subject), ARGV, first, last, optional)
  if (length or 0) > TASK_LOG_LENGTH then call('LTRIM', key('log', subject), -TASK_LOG_LENGTH, -1) end
  local agent = string.match(subject, '^[^:]*')
  for index = first, last do
    local push_verdict, line = args(2)
    if push_verdict ~= '' then
      log_push(line ~= '' and line or subject .. ' ' .. ARGV[index])
      tally(agent, push_verdict, 1)
    end
  end
end

local added_bytes = 0
local is_whole, results = pcall(each_isolated, function()
  local subject, expected, bytes, labels, agents, head_start = args(6)
  local head = key('head', subject)
  local stored = call('HMGET', head, 'version', 'readers')
  if (stored[1] or '') ~= expected then return 'conflict' end

  local fields_first, fields_last = list()
  local seen_first, seen_last = list()
  local events_first, events_last = list()
  local labels_first, labels_last = list()
  local run_commands = checked_commands()
  local labels_from = labels_first <= labels_last and labels_first
  local events, first_owed, readers =
    decide_owed(subject, agents, labels, stored[2] or '', events_first, events_last, labels_from)

  local before = append_events(subject, events_first, events_last, seen_first, seen_last)
  call('HSET', head, 'version', version, 'readers', readers, unpack(ARGV, fields_first, fields_last))
  added_bytes = added_bytes + bytes
  local runs = note_debts(subject, before, now - head_start, events, first_owed)
  run_commands()

  for _ = 1, count() do optional('HINCRBY', key('counters'), arg(), 1) end
  append_log(subject, list())
  return runs
end)

-- An error does not undo the subjects before it, so their events are owed all the same. No caller would get the runs.
if not is_whole then takers = {} end
local woken = {}
for name, counts in pairs(owed_counts) do
  if open_lanes(name, debts[name], now) then woken[#woken + 1] = name end
  for kind, amount in pairs(counts) do add_backlog(name, kind, amount) end
end
count_bytes('live', added_bytes)
save_tally(now)
append_lines('feed', feed_lines, FEED_LENGTH)
if #feed_lines > 0 then signal(table.concat(woken, ' ')) end
if not is_whole then error(results, 0) end
return results
