-- One step in a webhook's deliveries (store/outbox.py), named by ARGV[1]; the other arguments are its own.
-- KEYS[1] is the sorted set of the ids that wait, by when they are due. Each id has a hash, which expires.

local queue = KEYS[1]
local step = {}

local function record_of(id)
  return queue .. ':' .. id
end

function step.add(id, body, keep_until, keep_seconds, due_at)
  local record = record_of(id)
  if redis.call('HSETNX', record, 'body', body) == 1 and body ~= '' then
    redis.call('ZADD', queue, due_at, id)
    -- Nobody empties the queue of a webhook that has left the configuration.
    if redis.call('TTL', queue) < tonumber(keep_seconds) then redis.call('EXPIRE', queue, keep_seconds) end
  end
  redis.call('HSET', record, 'keep_until', keep_until)
  redis.call('EXPIRE', record, keep_seconds)
end

function step.claim(now, lease_until)
  while true do
    local id = redis.call('ZRANGEBYSCORE', queue, '-inf', now, 'LIMIT', 0, 1)[1]
    if not id then return false end
    local found = redis.call('HMGET', record_of(id), 'body', 'keep_until')
    if found[1] then
      redis.call('ZADD', queue, lease_until, id)
      return {id, found[1], found[2], redis.call('HINCRBY', record_of(id), 'attempts', 1)}
    end
    redis.call('ZREM', queue, id)
  end
end

function step.finish(id)
  if redis.call('ZREM', queue, id) == 1 and redis.call('EXISTS', record_of(id)) == 1 then
    redis.call('HSET', record_of(id), 'body', '')
  end
end

return step[ARGV[1]](ARGV[2], ARGV[3], ARGV[4], ARGV[5], ARGV[6])
