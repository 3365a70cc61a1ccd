-- Reads the arguments in order. A list is its length, then its items; a command is a list.
-- All arguments are packed into one, which is far cheaper than thousands of separate ones.
local packed = ARGV
local ARGV = cmsgpack.unpack(packed[1])
local position = 0

local function arg()
  position = position + 1
  return ARGV[position]
end

local function args(amount)
  position = position + amount
  return unpack(ARGV, position - amount + 1, position)
end

local function count()
  return tonumber(arg())
end

-- Returns the list's first and last index in ARGV.
local function list()
  local first = position + 2
  position = position + 1 + ARGV[position + 1]
  return first, position
end

-- Calls a command on the items from `first` to `last`, in pieces that fit Lua's stack. Returns the last reply.
local function call_on(command, target, items, first, last, how)
  local reply
  for from = first, last, 1000 do
    reply = (how or call)(command, target, unpack(items, from, last - from < 1000 and last or from + 999))
  end
  return reply
end

-- Calls a command that takes any number of items, if there are any.
local function call_with(command, target, items, how)
  call_on(command, target, items, 1, #items, how)
end

-- The values of any number of a hash's fields, with false for one that it lacks.
local function get_fields(hash, fields)
  local values = {}
  for from = 1, #fields, 1000 do
    for _, value in ipairs(call('HMGET', hash, unpack(fields, from, math.min(from + 999, #fields)))) do
      values[#values + 1] = value
    end
  end
  return values
end

local TYPE_WRITTEN_BY = { ZADD = 'zset', ZREM = 'zset', HSET = 'hash', HDEL = 'hash', RPUSH = 'list' }

-- Checks the keys of the commands that come next, and returns the function that runs them.
-- WAKE is our own: it makes a member of a due set due at once, if it is there, and signals that.
local function checked_commands()
  local bounds = {}
  for _ = 1, count() do
    local first, last = list()
    local kind = TYPE_WRITTEN_BY[ARGV[first]]
    if kind then expect(ARGV[first + 1], kind) end
    bounds[#bounds + 1], bounds[#bounds + 2] = first, last
  end
  return function()
    for index = 1, #bounds, 2 do
      local first, last = bounds[index], bounds[index + 1]
      if ARGV[first] == 'PUBLISH' then
        publish(ARGV[first + 1], ARGV[last])
      elseif ARGV[first] ~= 'WAKE' then
        call(unpack(ARGV, first, last))
      elseif optional('ZADD', ARGV[first + 1], 'XX', 'CH', 0, ARGV[last]) == 1 then
        publish(ARGV[first + 1], 0)
      end
    end
  end
end

-- Lua's garbage counts against maxmemory, and Redis is slow to collect it. What a refused write
-- left behind would have its next try refused too.
local function release_arguments()
  if #packed[1] < 524288 then return end
  packed[1], ARGV = nil, nil
  collectgarbage()
end

-- Runs `work` on each of the remaining lists, and uses the arguments up. A damaged key fails that list alone,
-- with { damaged = <cause> } as its result.
local function each_isolated(work)
  local results = {}
  local length = #ARGV
  while position < length do
    local first, last = list()
    position = first - 1
    local ok, result = pcall(work)
    if not ok then
      local message = error_text(result)
      if not string.find(message, 'WRONGTYPE') then
        release_arguments()
        error(result)
      end
      result = { damaged = message }
    end
    results[#results + 1] = result
    position = last
  end
  release_arguments()
  return results
end
