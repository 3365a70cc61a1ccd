-- Comes before every script. KEYS[1] is the prefix of one hash slot's keys; the names match keys.ts.
local base = KEYS[1]
local call = redis.call
-- How far a test has moved the inbox's clock ahead of Redis's.
local ahead_ms = tonumber(ARGV[2])

-- Lua's garbage counts against maxmemory, and Redis is slow to collect what large values leave behind.
if collectgarbage('count') > 8192 then collectgarbage() end

local function key(kind, id)
  return id and base .. kind .. ':' .. id or base .. kind
end

local function words(text)
  return string.gmatch(text or '', '%S+')
end

-- Errors are thrown as text, since Redis 6.2 loses the words of a table.
-- Lua cannot roll back. So a script checks each key that it will write before it writes any.
local checked = {}
local function expect(name, kind)
  if checked[name] then return end
  local found = call('TYPE', name).ok
  if found ~= kind and found ~= 'none' then
    error('WRONGTYPE the key ' .. name .. ' holds a ' .. found .. ', not a ' .. kind, 0)
  end
  checked[name] = true
end

local function error_text(thrown)
  return type(thrown) == 'table' and thrown.err or tostring(thrown)
end

-- For counts, logs and whatever can be rebuilt: damage there is reported, and stops nothing.
local faults = {}
local function optional(command, name, ...)
  local result = redis.pcall(command, name, ...)
  if type(result) ~= 'table' or not result.err then return result end
  if string.find(result.err, '^OOM') then error(result.err, 0) end
  faults[1] = name .. ': ' .. result.err
end

-- A signal only shortens a wait, and the user may have no channels.
local function publish(channel, message)
  redis.pcall('PUBLISH', channel, message)
end

local function clock()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000) + ahead_ms
end
