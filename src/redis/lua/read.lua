-- Reads each subject at one instant: its head, which of some keys it has seen, and some or all of its content.
return each_isolated(function()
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
  for artifact in words(artifacts == '*' and stored[4] or artifacts ~= '*' and artifacts) do
    parts[#parts + 1] = { artifact, table.concat(call('LRANGE', parts_key(subject, artifact), 0, -1), ',') }
  end

  local history = with_history and call('HGET', key('head', subject), 'history')
  return { stored[1], stored[2], stored[3], table.concat(seen), parts, history }
end)
