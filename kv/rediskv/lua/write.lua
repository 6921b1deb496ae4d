-- Applies a kv.Write.
-- ARGV 6-8: the log's name in the index, the number of checks and the number
-- of ops. Then come a size and a value for each check, and a kind, an offset
-- and a value for each op. From 3, KEYS has the index if the flag 'indexed' is
-- set, and then the keys of the checks and ops in that order.
local function applyWrite()
  local STAGED_TTL_MS = '3600000'
  local name, checkCount, opCount = ARGV[6], tonumber(ARGV[7]), tonumber(ARGV[8])
  local indexKey = hasFlag('indexed') and KEYS[3]
  local firstCheck = indexKey and 4 or 3
  local isStaged = hasFlag('staged')
  local holder = not isStaged and redis.call('GET', turnKey)

  local keyIndex, argIndex = firstCheck, 9
  for _ = 1, checkCount do
    local key, size, value = KEYS[keyIndex], ARGV[argIndex], ARGV[argIndex + 1]
    if value ~= '' and redis.pcall('GET', key) ~= value or value == '' and getSize(key) ~= tonumber(size) then
      return REFUSED, holder
    end
    keyIndex, argIndex = keyIndex + 1, argIndex + 2
  end
  if holder and holder ~= token then
    return BLOCKED, holder
  end
  local isIndexed = indexKey and redis.call('ZSCORE', indexKey, name)

  for _ = 1, opCount do
    local key, kind = KEYS[keyIndex], ARGV[argIndex]
    if kind == 'remove' then
      runCommand('UNLINK', key)
    elseif kind == 'patch' then
      runCommand('SETRANGE', key, ARGV[argIndex + 1], ARGV[argIndex + 2])
    elseif kind == 'move' then
      keyIndex = keyIndex + 1
      runCommand('RENAME', KEYS[keyIndex], key)
      runCommand('PERSIST', key)
    else
      runCommand('SET', key, ARGV[argIndex + 2])
    end
    keyIndex, argIndex = keyIndex + 1, argIndex + 3
  end
  if isStaged then
    for i = firstCheck, #KEYS do
      runCommand('PEXPIRE', KEYS[i], STAGED_TTL_MS)
    end
  end
  if hasFlag('drop') then
    if isIndexed then
      runCommand('ZREM', indexKey, name)
    end
  elseif indexKey and not isIndexed then
    runCommand('ZADD', indexKey, '0', name)
  end
  return COMMITTED, holder
end
