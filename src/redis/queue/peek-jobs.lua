-- Arguments: the queue's key prefix, the id of the caller's job.
-- Result: a list of { id, time added, data }.
-- The next jobs that wait behind the active one, as id, time and data. None for a worker whose job
-- is no longer the only active one: it would get ahead of whoever has taken over.
local MAX_JOBS = 200
-- Small, since applying them takes several times their size for a moment, on a Redis that may be nearly full.
local MAX_BYTES = 32768
local queue, job_id = arg(), arg()
local active = call('LRANGE', queue .. 'active', 0, 1)
if #active ~= 1 or active[1] ~= job_id then return {} end

local ids, jobs, bytes = call('LRANGE', queue .. 'wait', -MAX_JOBS, -1), {}, 0
for index = #ids, 1, -1 do
  bytes = bytes + call('HSTRLEN', queue .. ids[index], 'data')
  if bytes > MAX_BYTES then break end
  local job = call('HMGET', queue .. ids[index], 'timestamp', 'data')
  jobs[#jobs + 1] = { ids[index], job[1], job[2] }
end
return jobs
