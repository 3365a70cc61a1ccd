-- Reads ARGV in order. A list is its length, then its items; a command is a list.
local position = 0

local function arg()
  position = position + 1
  return ARGV[position]
end

local function count()
  return tonumber(arg())
end

-- Returns the list's first and last index in ARGV.
local function list()
  local first = position + 2
  position = position + 1 + tonumber(ARGV[position + 1])
  return first, position
end

-- Visits a list in pieces that fit Lua's stack.
local function in_pieces(first, last, visit)
  for from = first, last, 1000 do
    visit(unpack(ARGV, from, math.min(from + 999, last)))
  end
end

local function run_commands()
  for _ = 1, count() do
    call(unpack(ARGV, list()))
  end
end

-- Runs `work` on each of the remaining lists. A damaged key fails that list alone.
local function each_isolated(work)
  local results = {}
  while position < #ARGV do
    local first, last = list()
    position = first - 1
    local ok, result = pcall(work)
    if not ok then
      local message = type(result) == 'table' and result.err or tostring(result)
      if not string.find(message, 'WRONGTYPE') then error(result) end
      result = 'damaged'
    end
    results[#results + 1] = result
    position = last
  end
  return results
end
