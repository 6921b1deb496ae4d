-- The turn is an advisory lock that orders writers after a conflict. Its key
-- holds a token; waiting tokens form a queue, and each blocks on a grant key.
-- These functions ignore errors, since correctness never depends on the turn.
local TURN_TTL_MS, QUEUE_TTL_MS = '500', '10000'

local function getLogKey(turnKey, suffix)
  return string.sub(turnKey, 1, -#':turn' - 1) .. suffix
end

-- requestTurn takes or renews the turn, or else joins the queue. It returns
-- whether token holds the turn.
local function requestTurn(turnKey, holder, token)
  if not holder or holder == token then
    redis.pcall('SET', turnKey, token, 'PX', TURN_TTL_MS)
    return true
  end
  local queueKey = getLogKey(turnKey, ':queue')
  if not redis.pcall('LPOS', queueKey, token) then
    redis.pcall('RPUSH', queueKey, token)
  end
  redis.pcall('PEXPIRE', queueKey, QUEUE_TTL_MS)
  return false
end

-- releaseTurn leaves the queue and, if token holds the turn, passes it on.
local function releaseTurn(turnKey, holder, token)
  local queueKey = getLogKey(turnKey, ':queue')
  redis.pcall('LREM', queueKey, '0', token)
  redis.pcall('UNLINK', getLogKey(turnKey, ':grant:' .. token))
  if holder ~= token then
    return
  end
  local nextToken = redis.pcall('LPOP', queueKey)
  if type(nextToken) ~= 'string' then
    redis.pcall('UNLINK', turnKey)
    return
  end
  local grantKey = getLogKey(turnKey, ':grant:' .. nextToken)
  redis.pcall('SET', turnKey, nextToken, 'PX', TURN_TTL_MS)
  redis.pcall('RPUSH', grantKey, '1')
  redis.pcall('PEXPIRE', grantKey, TURN_TTL_MS)
end
