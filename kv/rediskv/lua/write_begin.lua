-- The start of every script that writes; commit.go describes the protocol.
-- The script's body defines applyWrite, which write_end.lua calls.
-- KEYS 1-2: the log's receipts and its turn.
-- ARGV 1-5: the writer's ID, the write's sequence number, the flags, the
-- notification channel, and the writer's turn token or ''.
local receiptsKey, turnKey = KEYS[1], KEYS[2]
local writerID, sequence, flags, token = ARGV[1], ARGV[2], ARGV[3], ARGV[5]

-- The results, of which COMMITTED may be followed by text. Receipts store the first two.
local COMMITTED, REFUSED, REFUSED_AND_QUEUED, BLOCKED = '+', '-', '!', '?'
local RECEIPTS_TTL_MS, REMOVAL_RECEIPTS_TTL_MS = 3600000, 600000

-- The sequence number and the result of this writer's last write, or false.
local receipt = redis.call('HGET', receiptsKey, writerID)
local receiptSequence = receipt and string.sub(receipt, 1, 16)
-- The receipts' expiry is renewed when a writer is new, and then every 1000 s.
local isRenewalDue = not receipt or string.sub(receipt, 1, 7) ~= string.sub(sequence, 1, 7)

local function hasFlag(name)
  return flags ~= '' and string.find(flags, name, 1, true) ~= nil
end

-- Redis does not undo a script that fails. After the first error runCommand
-- does nothing, and the error says whether an earlier command changed data.
local isModified, firstError = false, nil
local function runCommand(...)
  if firstError then
    return
  end
  local reply = redis.pcall(...)
  if type(reply) == 'table' and reply.err then
    firstError = (isModified and 'PARTIAL ' or '') .. getErrorText(reply)
  end
  isModified = true
end
