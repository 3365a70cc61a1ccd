-- Counts pushes by agent and by minute, and logs them.
local LOG_LENGTH = 5000
local MINUTES_KEPT = 60
local by_agent, by_verdict, log_lines = {}, {}, {}

local function tally(agent, verdict, amount)
  by_verdict[verdict] = (by_verdict[verdict] or 0) + amount
  if agent == '' then return end
  by_agent[agent] = by_agent[agent] or {}
  by_agent[agent][verdict] = (by_agent[agent][verdict] or 0) + amount
end

local function log_push(entry)
  log_lines[#log_lines + 1] = entry
end

local function save_tally(now)
  if not next(by_verdict) then return end
  append_lines('notifications', log_lines, LOG_LENGTH)
  for agent, verdicts in pairs(by_agent) do
    optional('HSET', key('counters'), agent .. ' last', now)
    for verdict, amount in pairs(verdicts) do
      optional('HINCRBY', key('counters'), agent .. ' push ' .. verdict, amount)
    end
  end

  local minute = math.floor(now / 60000)
  local fresh = false
  for verdict, amount in pairs(by_verdict) do
    fresh = optional('HINCRBY', key('activity'), minute .. ' ' .. verdict, amount) == amount or fresh
  end
  if not fresh then return end
  for _, field in ipairs(call('HKEYS', key('activity'))) do
    if tonumber(string.match(field, '%d+') or 0) <= minute - MINUTES_KEPT then call('HDEL', key('activity'), field) end
  end
end
