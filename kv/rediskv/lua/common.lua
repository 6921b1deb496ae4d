-- Functions for every script that reads or writes a log.
local KEYS, ARGV, redis = KEYS, ARGV, redis

-- getErrorText returns the text of an error from redis.pcall, or nil for any
-- other reply. Redis 6.2 puts the script's position before the error's code.
local function getErrorText(reply)
  if type(reply) == 'table' and reply.err then
    return string.match(reply.err, '^@user_script: %d+: %-?(.*)') or reply.err
  end
end

-- getInfo returns a section of INFO, which is empty if the server refuses it.
local function getInfo(section)
  local reply = redis.pcall('INFO', section)
  return type(reply) == 'string' and reply or ''
end

-- parseIncarnation returns the replication ID, which changes with each restart
-- and promotion, or '' if the server does not report it.
local function parseIncarnation(replicationInfo)
  local _, last = string.find(replicationInfo, 'master_replid:', 1, true)
  return last and string.sub(replicationInfo, last + 1, last + 16) or ''
end

-- go-redis closes a connection on this code, and so finds the new primary.
local REPLICA_ERROR = 'READONLY the server is a replica, which may lack the latest entries; connect to the primary'

local function isReplica(replicationInfo)
  return string.find(replicationInfo, 'role:slave', 1, true) ~= nil
end
