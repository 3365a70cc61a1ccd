-- Arguments: guards (hash, field, expected value), then commands.
-- Result: 1 if the commands ran, 0 if a guard no longer holds.
-- Runs commands if each of some hash fields still holds what was read ('' for nothing).
for _ = 1, count() do
  local hash, field, expected = arg(), arg(), arg()
  if (call('HGET', hash, field) or '') ~= expected then return 0 end
end
checked_commands()()
return 1
