-- Arguments: the queue's key prefix, then for each job a list: id, the time it was added.
-- Result: none.
-- Removes waiting jobs that were applied with an earlier one. The time tells a job from a later one
-- of the same id, on a Redis that has come back empty.
local queue = arg()
each_isolated(function()
  local id, added_at = arg(), arg()
  if call('HGET', queue .. id, 'timestamp') == added_at and call('LREM', queue .. 'wait', -1, id) == 1 then
    call('UNLINK', queue .. id)
  end
  return 1
end)
