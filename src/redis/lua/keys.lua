-- Comes before every script. KEYS[1] is the prefix of one hash slot's keys; the names match keys.ts.
local base = KEYS[1]
local call = redis.call

local function key(kind, id)
  return id and base .. kind .. ':' .. id or base .. kind
end

local function parts_key(subject, artifact)
  return key('parts', subject .. ':' .. artifact)
end

local function words(text)
  return string.gmatch(text or '', '%S+')
end

local function clock()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end
