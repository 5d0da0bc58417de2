-- The batches or files of one scope: their records in the hash KEYS[1], and their ids by the time of their
-- creation in KEYS[2] and of their expiry in KEYS[3].
-- ARGV: put, get, list or remove; the time; then as each action names them.

local records, created, expires = KEYS[1], KEYS[2], KEYS[3]
local action, now = ARGV[1], ARGV[2]

local function remove(id)
  redis.call('HDEL', records, id)
  redis.call('ZREM', created, id)
  redis.call('ZREM', expires, id)
end

if action == 'get' then
  local expires_at = redis.call('ZSCORE', expires, ARGV[3])
  return expires_at and tonumber(expires_at) > tonumber(now) and redis.call('HGET', records, ARGV[3])
end
if action == 'remove' then return remove(ARGV[3]) end

for _, id in ipairs(redis.call('ZRANGEBYSCORE', expires, '-inf', now, 'LIMIT', 0, 1000)) do remove(id) end
if action == 'list' then return redis.call('ZREVRANGE', created, 0, ARGV[3] - 1) end

local id, record, created_at, expires_at = ARGV[3], ARGV[4], ARGV[5], ARGV[6]
redis.call('HSET', records, id, record)
redis.call('ZADD', created, 'NX', created_at, id)
redis.call('ZADD', expires, expires_at, id)
-- A scope that nobody writes to again goes with its last record.
local keep_seconds = math.ceil(redis.call('ZRANGE', expires, -1, -1, 'WITHSCORES')[2] - now)
for _, key in ipairs(KEYS) do redis.call('EXPIRE', key, math.max(1, keep_seconds)) end
