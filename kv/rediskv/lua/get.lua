-- Reads the spans of a kv.Atomic.Get.
-- KEYS: the values to read, then the index if there is a name.
-- ARGV: the byte limit, the log's name in the index or '', then each offset.
-- Returns the incarnation, whether only the index knows the log, and then each
-- value's size (-1 if there is none) and bytes. A key of another type reads as
-- empty, which no part of a log may be.
local limit, name = tonumber(ARGV[1]), ARGV[2]
local reply, byteCount, isAnyFound = {parseIncarnation(replicationInfo), 0}, 0, false
for i = 1, #ARGV - 2 do
  local key, offset, size, data = KEYS[i], ARGV[i + 2], -1, ''
  if offset == '0' then
    local value = redis.pcall('GET', key)
    if type(value) == 'string' then
      size, data = #value, value
    elseif value then
      size = getSize(key)
    end
  else
    size = getSize(key)
    if size > 0 and offset ~= '-1' then
      data = redis.call('GETRANGE', key, offset, '-1')
    end
  end
  reply[2 * i + 1], reply[2 * i + 2] = size, data
  isAnyFound = isAnyFound or size >= 0
  byteCount = byteCount + #data
  if limit > 0 and byteCount >= limit then
    break
  end
end
if name ~= '' and not isAnyFound and redis.call('ZSCORE', KEYS[#KEYS], name) then
  reply[2] = 1
end
return reply
