-- Arguments: the queue's key prefix, the id of the active job to empty or '', the time it was added, its new name,
--   then for each waiting job a list: id, the time it was added.
-- Result: none.
-- Removes the jobs that have been applied. The time tells a job from a later one of the same id, on a Redis that has
-- come back empty.
local queue, active_id, active_added_at, emptied_name = arg(), arg(), arg(), arg()
if active_id ~= '' and call('HGET', queue .. active_id, 'timestamp') == active_added_at then
  -- Removing comes first, which lets the script run on a Redis that is full.
  call('HDEL', queue .. active_id, 'data')
  call('HSET', queue .. active_id, 'name', emptied_name, 'data', '{"arrivals":[]}')
end
each_isolated(function()
  local id, added_at = arg(), arg()
  if call('HGET', queue .. id, 'timestamp') == added_at and call('LREM', queue .. 'wait', -1, id) == 1 then
    call('UNLINK', queue .. id)
  end
  return 1
end)
