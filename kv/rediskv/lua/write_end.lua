-- The end of every script that writes. It returns the result or, with the flag
-- 'inspect', the result, the number of online replicas (-1 if unknown), the
-- incarnation, and whether INFO reported every setting that was to be checked.
local replicaCount, incarnation, isSettingsKnown = -1, '', true
local isInspecting = hasFlag('inspect')
if isInspecting then
  local replicationInfo = getInfo('replication')
  if isReplica(replicationInfo) then
    return {err = REPLICA_ERROR}
  end
  -- Redis 6.2.6 does not apply min-replicas-to-write to scripts.
  if string.find(replicationInfo, 'min_slaves_good_slaves:0', 1, true) then
    return {err = 'NOREPLICAS Not enough good replicas to write.'}
  end
  if string.find(replicationInfo, 'connected_slaves:', 1, true) then
    replicaCount = select(2, string.gsub(replicationInfo, 'state=online', ''))
  end
  incarnation = parseIncarnation(replicationInfo)
end

-- findUnsafeSettings returns the settings under which the server loses writes.
local function findUnsafeSettings()
  local settings = ''
  if replicaCount < 1 or not hasFlag('acceptReplica') then
    local isAOFEnabled = string.match(getInfo('persistence'), 'aof_enabled:(%d)')
    isSettingsKnown = isAOFEnabled ~= nil
    if isAOFEnabled == '0' then
      settings = ' appendonly=no'
    end
  end
  local memoryInfo = getInfo('memory')
  local limit, policy = string.match(memoryInfo, 'maxmemory:(%d+)'), string.match(memoryInfo, 'maxmemory_policy:(%S+)')
  if not limit or not policy then
    isSettingsKnown = false
  elseif limit ~= '0' and string.find(policy, '^allkeys') then
    settings = settings .. ' maxmemory-policy=' .. policy
  end
  return settings
end

-- storeReceipt records the result. When it renews the expiry, it also deletes a
-- few receipts that are older than RECEIPTS_TTL_MS.
local function storeReceipt(result)
  runCommand('HSET', receiptsKey, writerID, sequence .. result)
  if not isRenewalDue then
    return
  end
  runCommand('PEXPIRE', receiptsKey, RECEIPTS_TTL_MS)
  local sample = redis.pcall('HRANDFIELD', receiptsKey, '8', 'WITHVALUES')
  for i = 1, #sample, 2 do
    if (tonumber(string.sub(sample[i + 1], 1, 16)) or 0) < sequence - RECEIPTS_TTL_MS * 1000 then
      runCommand('HDEL', receiptsKey, sample[i])
    end
  end
end

-- storeRemovalReceipt deletes every receipt but those of other removals, which
-- their short expiry identifies. The client then deletes its own.
local function storeRemovalReceipt(result)
  local ttl = redis.pcall('PTTL', receiptsKey)
  if type(ttl) ~= 'number' or ttl == -1 or ttl > REMOVAL_RECEIPTS_TTL_MS then
    runCommand('UNLINK', receiptsKey)
  end
  runCommand('HSET', receiptsKey, writerID, sequence .. result)
  runCommand('PEXPIRE', receiptsKey, REMOVAL_RECEIPTS_TTL_MS)
end

local function runOnce()
  if receiptSequence == sequence then
    -- WAIT covers only what this connection has written, so write something.
    local ttl = redis.call('PTTL', receiptsKey)
    runCommand('PEXPIRE', receiptsKey, ttl > 0 and ttl or RECEIPTS_TTL_MS)
    return string.sub(receipt, 17)
  elseif receipt and receiptSequence - sequence > 0 then
    return REFUSED
  end

  if hasFlag('checkSettings') or replicaCount == 0 and hasFlag('acceptReplica') then
    local settings = findUnsafeSettings()
    if settings ~= '' then
      firstError = 'NOTDURABLE' .. settings
      return
    end
  end
  if hasFlag('reclaim') then
    -- A full server refuses a script's first write if that needs memory, and
    -- no later one. This key does not exist.
    redis.pcall('UNLINK', getLogKey(turnKey, ':grant:' .. sequence))
  end

  -- Without a receipt, which may have expired or been removed with the log, a
  -- resent write is known to be new only if the log is unchanged.
  local isResend = hasFlag('resend')
  local result, holder = applyWrite(isResend and not receipt)
  if result == BLOCKED then
    if holder and token ~= '' then
      requestTurn(turnKey, holder, token)
    end
    return result
  end
  if result == REFUSED then
    if isResend and not receipt then
      firstError = 'UNKNOWN the reply was lost, and the log has changed since'
      return
    elseif isResend then
      storeReceipt(REFUSED) -- the first copy may still arrive
    end
    if hasFlag('keepTurn') then
      return requestTurn(turnKey, holder, token) and REFUSED or REFUSED_AND_QUEUED
    end
  else
    if hasFlag('drop') then
      storeRemovalReceipt(result)
    else
      storeReceipt(result)
    end
    redis.pcall(hasFlag('shardedPublish') and 'SPUBLISH' or 'PUBLISH', ARGV[4], '')
  end
  if holder == token then
    releaseTurn(turnKey, holder, token)
  end
  return result
end

local result = runOnce()
if firstError then
  return {err = firstError}
elseif isInspecting then
  return {result, replicaCount, incarnation, isSettingsKnown and 1 or 0}
end
return result
