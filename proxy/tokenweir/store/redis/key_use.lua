-- Notes a key's use in the hash KEYS[1], unless another replica has noted a later one.
-- ARGV: the key's SHA-256; the time in seconds.

if tonumber(ARGV[2]) > tonumber(redis.call('HGET', KEYS[1], ARGV[1]) or 0) then
  redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
end
