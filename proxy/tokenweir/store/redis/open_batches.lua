-- The batches that are still to be charged: their records in the hash KEYS[1], their due times in KEYS[2].
-- ARGV: put, the key, its record and its due time; remove and the key; or claim, the time, the end of the
-- lease and the most to claim.

if ARGV[1] == 'put' then
  redis.call('HSET', KEYS[1], ARGV[2], ARGV[3])
  redis.call('ZADD', KEYS[2], ARGV[4], ARGV[2])
elseif ARGV[1] == 'remove' then
  redis.call('HDEL', KEYS[1], ARGV[2])
  redis.call('ZREM', KEYS[2], ARGV[2])
else
  local claimed = {}
  for index, key in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', ARGV[2], 'LIMIT', 0, ARGV[4])) do
    redis.call('ZADD', KEYS[2], ARGV[3], key)
    claimed[index] = redis.call('HGET', KEYS[1], key)
  end
  return claimed
end
