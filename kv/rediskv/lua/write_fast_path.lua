-- Finishes a new write that has no flags and no turn token, as most appends do.
-- Lua allocates each function and each variable that it captures on every call,
-- so skipping those of turn.lua and write_end.lua saves much of the script's time.
if flags == '' and token == '' and not isRenewalDue and receiptSequence - sequence < 0 then
  local result = applyWrite(false)
  if result ~= REFUSED and result ~= BLOCKED then
    runCommand('HSET', receiptsKey, writerID, sequence .. result)
    redis.pcall('PUBLISH', ARGV[4], '')
  end
  return firstError and {err = firstError} or result
end
