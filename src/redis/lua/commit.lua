-- Apply's one atomic write. For each subject whose version is still the one that was read: its record,
-- dedupe keys, events, log, indexes and schedule, and the debt to every subscriber.
local FEED_LENGTH = '10000'
local TASK_LOG_LENGTH = 1000
local version, now = arg(), clock()
local subscribers = call('HKEYS', key('subscribers'))
local feed_key = key('feed')
local emitted, lanes_keys, opened = {}, {}, {}
for index, subscriber in ipairs(subscribers) do lanes_keys[index], opened[index] = key('lanes', subscriber), {} end

local function append_events(subject, first, last)
  if last < first then return end
  local length
  in_pieces(first, last, function(...) length = call('RPUSH', key('events', subject), ...) end)
  for index = first, last do
    local kind = type_of(ARGV[index])
    emitted[kind] = (emitted[kind] or 0) + 1
    call('XADD', feed_key, 'MAXLEN', '~', FEED_LENGTH, '*', 'event', subject .. '#' .. (length - last + index))
  end
  for index, lanes_key in ipairs(lanes_keys) do
    if call('HSETNX', lanes_key, subject, length - (last - first + 1)) == 1 then
      local scores = opened[index]
      scores[#scores + 1], scores[#scores + 2] = now, subject
    end
  end
end

local results = each_isolated(function()
  local subject, expected = arg(), arg()
  if (call('HGET', key('head', subject), 'version') or '') ~= expected then return 'conflict' end

  -- Lua cannot roll back, so the receipts go last: a write that a damaged key cut short can be run again.
  local fields_first, fields_last = list()
  local seen_first, seen_last = list()
  local events_first, events_last = list()
  run_commands()
  append_events(subject, events_first, events_last)
  call('HSET', key('head', subject), 'version', version, unpack(ARGV, fields_first, fields_last))
  in_pieces(seen_first, seen_last, function(...) call('SADD', key('seen', subject), ...) end)

  for _ = 1, count() do
    local push_verdict, entry, detailed = arg(), arg(), arg()
    if call('RPUSH', key('log', subject), detailed == '' and entry or detailed) > TASK_LOG_LENGTH then
      call('LPOP', key('log', subject))
    end
    if push_verdict ~= '' then
      log_push(entry)
      tally(string.match(subject, '^[^:]*'), push_verdict, 1)
    end
  end
  return 'committed'
end)

for index, subscriber in ipairs(subscribers) do
  call_with('ZADD', key('owed', subscriber), opened[index])
  for kind, amount in pairs(emitted) do add_backlog(subscriber, kind, amount) end
end
save_tally(now)
if next(emitted) then call('PUBLISH', base .. 'events', '') end
return results
