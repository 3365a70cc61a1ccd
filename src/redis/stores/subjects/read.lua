-- Arguments: for each subject a list: subject, 'history' or '', artifact ids or '*', dedupe keys.
-- Result: for each { version, about, head, a 0 or 1 for each key, artifacts, history, bytes, place, parked },
--   'later' or { damaged }.
-- Reads each subject at one instant: its head, which of some keys it has seen, and some or all of its artifacts' heads.
-- Once the answer is large, the remaining subjects are left for another round trip.
local MAX_BYTES = 8388608
local bytes = 0

return each_isolated(function()
  if bytes > MAX_BYTES then return 'later' end
  local subject, with_history, wanted = arg(), arg() == 'history', arg()
  local head = key('head', subject)
  local stored = call('HMGET', head, 'version', 'about', 'head', 'bytes', 'place', 'parked')

  local seen = {}
  local first, last = list()
  if stored[3] then
    call_on('SMISMEMBER', key('seen', subject), ARGV, first, last, function(...) seen[#seen + 1] = table.concat(call(...)) end)
  end

  local artifacts = {}
  if wanted == '*' and stored[3] then
    artifacts = call('HVALS', key('artifacts', subject))
  elseif stored[3] then
    for id in words(wanted) do artifacts[#artifacts + 1] = call('HGET', key('artifacts', subject), id) or nil end
  end
  artifacts = table.concat(artifacts, ',')

  local history = with_history and call('HGET', head, 'history')
  bytes = bytes + #(stored[3] or '') + #artifacts + #(history or '')
  return {
    stored[1], stored[2], stored[3], table.concat(seen), artifacts, history,
    tonumber(stored[4]) or 0, stored[5] or 'live', stored[6] ~= false,
  }
end)
