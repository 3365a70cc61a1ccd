-- Arguments: the commands to check, each as a list.
-- Result: the names of those that this user may not run. Redis before 7 cannot tell, and names none.
local denied = {}
for _ = 1, redis.acl_check_cmd and count() or 0 do
  local first, last = list()
  local known, allowed = pcall(redis.acl_check_cmd, unpack(ARGV, first, last))
  if not (known and allowed) then denied[#denied + 1] = ARGV[first] end
end
return denied
