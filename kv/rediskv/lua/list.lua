-- Returns names from the index KEYS[1]. ARGV: the lower and upper bound, and the limit or -1.
return redis.call('ZRANGEBYLEX', KEYS[1], ARGV[1], ARGV[2], 'LIMIT', '0', ARGV[3])
