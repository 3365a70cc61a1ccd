-- Reads each subject at one instant: its head, which of some keys it has seen, and some or all of its content.
-- Once the answer is large, the remaining subjects are left for another trip.
local MAX_BYTES = 8388608
local bytes = 0

return each_isolated(function()
  if bytes > MAX_BYTES then return 'later' end
  local subject, with_history, artifacts = arg(), arg() == 'history', arg()
  local stored = call('HMGET', key('head', subject), 'version', 'about', 'head', 'artifacts')

  local seen = {}
  local first, last = list()
  if stored[3] then
    in_pieces(first, last, function(...)
      seen[#seen + 1] = table.concat(call('SMISMEMBER', key('seen', subject), ...))
    end)
  end

  local parts = {}
  if artifacts == '*' then artifacts = stored[4] or '' end
  if artifacts ~= '' then
    for artifact in words(artifacts) do
      parts[#parts + 1] = { artifact, table.concat(call('LRANGE', parts_key(subject, artifact), 0, -1), ',') }
      bytes = bytes + #parts[#parts][2]
    end
  end

  local history = with_history and call('HGET', key('head', subject), 'history')
  bytes = bytes + #(stored[3] or '') + #(history or '')
  return { stored[1], stored[2], stored[3], table.concat(seen), parts, history }
end)
