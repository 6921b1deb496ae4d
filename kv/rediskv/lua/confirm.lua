-- Repeats the result of a committed write, so that WAIT can follow on this
-- connection. It only gets here if the server has no receipt for the write.
local function applyWrite()
  return BLOCKED, false
end
