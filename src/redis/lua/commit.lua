-- Apply's one atomic write. For each subject whose version is still the one that was read: its record,
-- dedupe keys, events, log, indexes and schedule, and the debt to every subscriber.
local FEED_LENGTH = 10000
local TASK_LOG_LENGTH = 1000
local version, now = arg(), clock()
local subscribers = call('HKEYS', key('subscribers'))
local emitted = {}

local function append_events(subject, first, last)
  if last < first then return end
  local length
  in_pieces(first, last, function(...) length = call('RPUSH', key('events', subject), ...) end)
  for index = first, last do
    local kind = type_of(ARGV[index])
    emitted[kind] = (emitted[kind] or 0) + 1
    call('XADD', key('feed'), 'MAXLEN', '~', FEED_LENGTH, '*', 'event', subject .. '#' .. (length - last + index))
  end
  for _, subscriber in ipairs(subscribers) do
    if call('HSETNX', key('lanes', subscriber), subject, length - (last - first + 1)) == 1 then
      call('ZADD', key('owed', subscriber), now, subject)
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

for kind, amount in pairs(emitted) do
  for _, subscriber in ipairs(subscribers) do add_backlog(subscriber, kind, amount) end
end
save_tally(now)
if next(emitted) then call('PUBLISH', base .. 'events', '') end
return results
