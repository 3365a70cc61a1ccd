-- Arguments: the queue's key prefix, the id, lock token and name of the caller's job, how many bytes to take, a quiet agent's share.
-- Result: a list of { id, time added, name, data }.
-- The jobs to apply together with the active one: the next in line and, from further back, those of agents that
-- have sent little. An agent's jobs never pass each other.
local MAX_JOBS = 500
local MAX_LOOKED_AT = 2000
local queue, job_id, token, job_name, room, share = arg(), arg(), arg(), arg(), count(), count()
-- A worker whose job is no longer the only active one would get ahead of whoever has taken over.
local active = call('LRANGE', queue .. 'active', 0, 1)
if #active ~= 1 or active[1] ~= job_id then return {} end
-- Another worker may have taken the job over. After a failover, another job may have been given the same id.
if call('GET', queue .. job_id .. ':lock') ~= token then return {} end
if call('HEXISTS', queue .. 'meta', 'paused') == 1 then return {} end

-- A sweep has no size and no agent.
local function read_name(name)
  local bytes, agent = string.match(name or '', '^(%d+) bytes from (.*)$')
  return tonumber(bytes), agent
end

local own_bytes, own_agent = read_name(job_name)
local jobs, by_agent, spare, is_in_line = {}, { [own_agent or ''] = own_bytes }, 4 * share, true
room = room - (own_bytes or 0)
local ids = call('LRANGE', queue .. 'wait', -MAX_LOOKED_AT, -1)
for index = #ids, 1, -1 do
  local name = call('HGET', queue .. ids[index], 'name')
  local bytes, agent = read_name(name)
  is_in_line = is_in_line and bytes and bytes <= room and #jobs < MAX_JOBS
  -- Nothing says whose pushes an unknown job holds, so no job may pass it.
  if not bytes and name ~= 'sweep' then break end
  if bytes then
    by_agent[agent] = (by_agent[agent] or 0) + bytes
    if is_in_line or by_agent[agent] <= share then
      if is_in_line then room = room - bytes else spare = spare - bytes end
      if spare < 0 then break end
      local job = call('HMGET', queue .. ids[index], 'timestamp', 'data')
      jobs[#jobs + 1] = { ids[index], job[1], name, job[2] }
    end
  end
end
return jobs
