-- Arguments: for each tally a list: agent, verdict, count, log entry.
-- Result: none.
-- Logs and counts pushes that changed no subject. An entry may be empty: a flood is counted, not logged.
each_isolated(function()
  local agent, verdict, amount, entry = arg(), arg(), count(), arg()
  tally(agent, verdict, amount)
  if entry ~= '' then log_push(entry) end
  return 1
end)
save_tally(clock())
