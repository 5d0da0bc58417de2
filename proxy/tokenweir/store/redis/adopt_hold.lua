-- Takes over a part of a long hold from another ledger, once, for the tenant ARGV[1].
-- KEYS[1] is the set of the parts that were taken over open, and KEYS[2] of those that had lapsed.
-- ARGV[4] onwards: the long hold's id, the part's id, its name, its record, and its lease or 0 if it has lapsed.

local prefix, hold_id, part_id, name, text, lease = prefix_of(ARGV[1]), ARGV[4], ARGV[5], ARGV[6], ARGV[7], ARGV[8]
if redis.call('SISMEMBER', KEYS[1], part_id) + redis.call('SISMEMBER', KEYS[2], part_id) > 0 then return end
redis.call('SADD', lease == '0' and KEYS[2] or KEYS[1], part_id)
if redis.call('EXISTS', prefix .. 'settled:' .. hold_id) == 1 then return end
if lease == '0' then
  redis.call('SET', prefix .. 'lapsed:' .. part_id, text, 'EX', MEMORY_SECONDS)
else
  add_held(prefix, cjson.decode(text), 1)
  redis.call('SET', prefix .. 'hold:' .. part_id, text)
  redis.call('ZADD', prefix .. 'leases', lease, part_id)
  redis.call('HSET', prefix .. 'long_holds', part_id, name)
end
