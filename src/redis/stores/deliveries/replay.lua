-- Arguments: subscriber, the replay's id, its JSON as it was read, its new JSON ('' once it is through),
--   then for each subject: the subject, and a list of stubs.
-- Result: 1, or 0 if another worker has taken this step.
-- Opens a replay's next lanes, and moves its cursor past them.
local subscriber, id, expected, next_json, now = arg(), arg(), arg(), arg(), clock()
if call('HGET', key('replays', subscriber), id) ~= expected then return 0 end
expect(key('lanes', subscriber), 'hash')
expect(key('owed', subscriber), 'zset')

-- A full Redis refuses a script's first write or none, so the first is one that it would refuse.
call('HSET', key('replays', subscriber), id, next_json)
if next_json == '' then call('HDEL', key('replays', subscriber), id) end
while position < #ARGV do
  local subject = arg()
  local first, last = list()
  if redis.pcall('HEXISTS', key('head', subject), 'head') == 1 then open_replay(subscriber, subject, id, first, last, now) end
end
signal(subscriber)
return 1
