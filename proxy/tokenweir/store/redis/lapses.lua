-- Charges the lapsed holds of the tenant ARGV[1], and returns the notices in KEYS[1] that are due.
-- Those are not due again for a while, so that only one process gets them.

charge_lapsed_holds(prefix_of(ARGV[1]))
local due = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[2], 'LIMIT', 0, NOTICES_PER_CLAIM)
for _, notice in ipairs(due) do
  redis.call('ZADD', KEYS[1], digits(now + CLAIM_SECONDS), notice)
end
return due
