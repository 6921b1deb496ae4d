-- Appends to the last segment, wherever that ends. See layout.Extension.
-- KEYS 3-6: the state, the head, the segment, and any index.
-- ARGV 6-12: the state before and after, the segment's number, the offset, the
-- text, "SumShift MaxCount MaxSize Incarnation", and the name in any index.

-- rebaseState moves the new state behind the entries that others have appended.
-- It returns that state and the offset for the text, or nil if it cannot.
local function rebaseState(current)
  local pattern = '^(1 %d+ %d+ %d+) (%d+) (%d+) (%d+) (%d+ %d+) (%d+)$'
  local generationAndSegment, offset, count, sum, _, currentModified = string.match(current, pattern)
  local expectedGenerationAndSegment, _, countBefore, sumBefore = string.match(ARGV[6], pattern)
  local _, _, countAfter, sumAfter, window, modified = string.match(ARGV[7], pattern)
  local sumShift, maxCount, maxSize, incarnation = string.match(ARGV[11], '^(%d+) (%d+) (%d+) (.*)$')
  -- If entries may have been lost, the client must read the log and report that.
  if generationAndSegment ~= expectedGenerationAndSegment or tonumber(count) < tonumber(countBefore) or
      parseIncarnation(getInfo('replication')) ~= incarnation then
    return nil
  end
  local size, newCount = offset + #ARGV[10], count + countAfter - countBefore
  if newCount > tonumber(maxCount) or size > tonumber(maxSize) then
    return nil
  end
  -- If Modified went backward, a prune could take the other write for idle.
  if tonumber(currentModified) > tonumber(modified) then
    modified = currentModified
  end
  sum = (sum + sumAfter - sumBefore + (count - countBefore) * sumShift) % 2147483647
  return string.format('%s %d %d %d %s %s', generationAndSegment, size - 1, newCount, sum, window, modified), offset
end

local function applyWrite(mayBeApplied)
  local values = redis.call('MGET', KEYS[3], KEYS[4], turnKey)
  local currentState, head, holder = values[1], values[2], values[3]
  local state, offset, result = ARGV[7], ARGV[9], COMMITTED
  if currentState ~= ARGV[6] then
    if mayBeApplied or not currentState then
      return REFUSED, holder
    end
    state, offset = rebaseState(currentState)
    if not state then
      return REFUSED, holder
    end
    result = COMMITTED .. state
  end
  if head ~= ARGV[8] or redis.pcall('STRLEN', KEYS[5]) ~= offset + 1 then
    return REFUSED, holder
  end
  if holder and holder ~= token then
    return BLOCKED, holder
  end
  if KEYS[6] then
    runCommand('ZADD', KEYS[6], 'NX', '0', ARGV[12])
    isModified = false -- the log exists, so no reader sees a change
  end
  runCommand('SETRANGE', KEYS[5], offset, ARGV[10])
  runCommand('SET', KEYS[3], state)
  return result, holder
end
