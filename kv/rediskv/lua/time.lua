-- Returns the server's time. KEYS[1] only selects the node of a Cluster.
return redis.call('TIME')
