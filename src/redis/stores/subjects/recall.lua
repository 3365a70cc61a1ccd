-- Arguments: subject, version read, new version, when its object may be deleted. The pack comes beside them.
-- Result: none.
-- Puts an archived subject's pack back into Redis, unless the subject has changed.
local subject, expected, version = arg(), arg(), arg()
if call('HGET', key('head', subject), 'version') ~= expected then return end
-- A full Redis refuses a script's first write or none, so the first is one that it would refuse.
call('HSET', key('head', subject), 'version', version)
leave_place(subject, arg())
put_pack(subject, version, packed[2])
