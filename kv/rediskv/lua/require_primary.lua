-- The start of every script that only reads. It refuses to run on a replica.
local replicationInfo = getInfo('replication')
if isReplica(replicationInfo) then
  return {err = REPLICA_ERROR}
elseif replicationInfo == '' then
  -- A replica refuses this write, which changes nothing on a primary.
  local probeError = getErrorText(redis.pcall('RENAMENX', KEYS[1], KEYS[1]))
  if probeError and string.find(probeError, '^READONLY') then
    return {err = REPLICA_ERROR}
  end
end
