-- The feed and the shared log are streams whose entries each hold the lines of one write. See journal.ts.
local LINES_PER_ENTRY = 100

-- Keeps at least `length` lines, and about twice that at most: each time that so many have been added, what came
-- before them goes.
local function append_lines(name, lines, length)
  if #lines == 0 then return end
  local stream, counters, first_id = key(name), key('counters')
  for from = 1, #lines, LINES_PER_ENTRY do
    local text = table.concat(lines, '\n', from, math.min(from + LINES_PER_ENTRY - 1, #lines))
    -- The limit in entries holds even if the count is damaged.
    local id = optional('XADD', stream, 'MAXLEN', '~', 2 * length, '*', 'lines', text)
    first_id = first_id or id
  end
  local added = optional('HINCRBY', counters, name .. ':lines', #lines) or 0
  if not first_id or added < length then return end
  local mark = call('HGET', counters, name .. ':mark')
  if mark then optional('XTRIM', stream, 'MINID', mark) end
  call('HSET', counters, name .. ':lines', 0, name .. ':mark', first_id)
  if mark then call('HSET', counters, name .. ':trimmed', 1) end
end
