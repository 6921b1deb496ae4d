-- getSize returns a value's size: -1 if there is none, and 0 if it is not a string.
local function getSize(key)
  local size = redis.pcall('STRLEN', key)
  if type(size) == 'number' then
    return size == 0 and redis.call('EXISTS', key) - 1 or size
  end
  if redis.call('TYPE', key).ok == 'string' then
    return redis.call('STRLEN', key) -- raises the error
  end
  return 0
end
