-- Arguments: for each subject a list: subject, 'history' or '', artifact ids or '*', dedupe keys.
-- Result: for each { version, about, head, a 0 or 1 for each key, parts, history, size, packed },
--   'later' or { damaged }.
-- Reads each subject at one instant: its head, which of some keys it has seen, and some or all of its content.
-- Once the answer is large, the remaining subjects are left for another trip.
local MAX_BYTES = 8388608
-- Lua would hold several copies of the parts, so the caller reads those of a larger subject itself.
local MAX_INLINE_BYTES = 262144
local bytes = 0

return each_isolated(function()
  if bytes > MAX_BYTES then return 'later' end
  local subject, with_history, artifacts = arg(), arg() == 'history', arg()
  local stored = call('HMGET', key('head', subject), 'version', 'about', 'head', 'artifacts', 'size')
  if stored[3] and call('HEXISTS', key('head', subject), 'pack') == 1 then
    return { stored[1], stored[2], stored[3], '', {}, false, 0, true }
  end
  local size = tonumber(stored[5]) or 0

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
    local inline = size <= MAX_INLINE_BYTES
    if not inline then bytes = bytes + size end
    for artifact in words(artifacts) do
      local list_key = parts_key(subject, artifact)
      local chunks = inline and table.concat(call('LRANGE', list_key, 0, -1), ',') or call('LLEN', list_key)
      parts[#parts + 1] = { artifact, chunks }
      if inline then bytes = bytes + #chunks end
    end
  end

  local history = with_history and call('HGET', key('head', subject), 'history')
  bytes = bytes + #(stored[3] or '') + #(history or '')
  return { stored[1], stored[2], stored[3], table.concat(seen), parts, history, size }
end)
