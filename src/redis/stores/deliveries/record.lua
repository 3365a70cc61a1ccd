-- Arguments: those of lanes.lua, a list of the lanes' names, then for each move a list:
--   the place of the lane's name in that list, the lane's JSON as it was read, and its new JSON;
--   'due' and a delay in ms, or 'run' and how many events to lease next;
--   the seq of the event in hand, and that of the first event that the move finishes;
--   a list of the type and outcome of each event that it finishes;
--   '', or 'attempts' and their JSON, or 'letter' with the JSON and id of a dead letter.
-- Result: for each, what `advance` returns, 'due', 'erased', { damaged }, or { conflict = the lane's present JSON }.
-- Stores the moves that the lane's rules have decided, each only if its lane is still as it was read.
local function add_dead_letter(subject, seq, letter, id)
  -- A replay can fail on an event that is a dead letter already.
  local earlier = call('HGET', key('dead-of', subject), subscriber .. ' ' .. seq)
  if earlier then unlist_dead(subscriber, earlier) end
  local entry = string.format('%013.0f:%s', now, id)
  call('HSET', key('dead'), id, entry .. ' ' .. letter)
  call('ZADD', key('dead-index', ''), 0, entry)
  call('ZADD', key('dead-index', subscriber), 0, entry)
  call('HSET', key('dead-of', subject), subscriber .. ' ' .. seq, entry)
end

-- A message can be erased by itself while a handler has it, and that handler's error may quote it.
local function is_erased(subject, seq)
  local event = optional('LINDEX', key('events', subject), seq - 1)
  return event and string.sub(event, -15) == ',"erased":true}'
end

-- Consecutive events with the same outcome share an entry. A dead letter has none.
local function finish(subject, seq, first, last)
  local from = seq
  for at = first, last, 2 do
    local outcome = ARGV[at + 1]
    pass(ARGV[at])
    if at + 1 == last or ARGV[at + 3] ~= outcome then
      if outcome ~= '' then save_outcome(subscriber, subject, from, seq, outcome, now) end
      from = seq + 1
    end
    seq = seq + 1
  end
end

local names, stored_lanes = {}

local function record()
  local place, expected, json, next_step, amount, seq, first_seq = args(7)
  local name, stored = names[place], stored_lanes[place]
  local first, last = list()
  local failure, subject = arg(), source_of(subscriber, name)
  if changed[name] then stored = changed[name].json end
  if stored ~= expected then return { conflict = stored } end
  if failure ~= '' and is_erased(subject, seq) then return 'erased' end
  if failure == 'attempts' then expect(attempts_key, 'hash') end
  if failure == 'letter' then expect_dead_keys(subscriber, subject) end

  finish(subject, first_seq, first, last)
  if last > first then attempts[name] = false end
  if failure == 'attempts' then attempts[name] = arg() end
  if failure == 'letter' then add_dead_letter(subject, seq, arg(), arg()) end
  if next_step == 'run' then return advance(name, cjson.decode(json), amount) end
  set_lane(name, json, now + amount)
  return 'due'
end

for at = 1, count() do names[at] = arg() end
stored_lanes = get_fields(lanes_key, names)
local results = each_isolated(record)
save_lanes()
return results
