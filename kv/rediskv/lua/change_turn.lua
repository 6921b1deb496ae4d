-- Requests or releases the turn KEYS[1]. ARGV: 'request' or 'release', and the token.
-- Returns 1 if the token holds the turn.
local holder = redis.call('GET', KEYS[1])
if ARGV[1] == 'request' then
  return requestTurn(KEYS[1], holder, ARGV[2]) and 1 or 0
end
releaseTurn(KEYS[1], holder, ARGV[2])
return 0
