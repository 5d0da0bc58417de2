-- Balances, daily totals and rates. The parts of the script are joined in the order given in scripts.py.
-- Amounts are nano-dollars or tokens; times are Unix seconds by the proxy's clock.
-- ARGV[2] is the time, and ARGV[3] the time up to which leases have lapsed.

local now = tonumber(ARGV[2])
local COLUMNS = {
  'requests', 'estimated_requests', 'uncached_input_tokens', 'cache_read_tokens', 'cache_write_tokens',
  'output_tokens', 'cost_nano_usd', 'unpriced_requests', 'unmetered_requests',
}

local function prefix_of(tenant)
  return 'tokenweir:{' .. tenant .. '}:'
end

-- Lua would write a large number with an exponent, which Redis does not take as an integer.
local function digits(amount)
  return string.format('%.0f', amount)
end

local function amount_of(counts, unit)
  if unit == 'usd' then return counts[7] end
  if unit == 'tokens' then return counts[3] + counts[4] + counts[5] + counts[6] end
  return 0
end

local expiring = {}

local function add(prefix, book, field, amount, keep_until)
  if amount == 0 then return end
  local key = prefix .. 'book:' .. book
  redis.call('HINCRBY', key, field, digits(amount))
  if keep_until > 0 and not expiring[key] then
    expiring[key] = true
    redis.call('EXPIRE', key, digits(math.max(60, keep_until - now)))
  end
end

-- Empties the session, if it has been idle for too long, and a few others of its book that have.
local function forget_idle(prefix, account)
  local key, idle_key = prefix .. 'book:' .. account.book, prefix .. 'idle:' .. account.book
  local members = redis.call('ZRANGEBYSCORE', idle_key, '-inf', ARGV[2], 'LIMIT', 0, 10)
  local idle_at = #members > 0 and redis.call('ZSCORE', idle_key, account.member)
  if idle_at and tonumber(idle_at) <= now then members[#members + 1] = account.member end
  for _, member in ipairs(members) do
    redis.call('ZREM', idle_key, member)
    redis.call('HDEL', key, 'spent:' .. member, 'granted:' .. member)
    if redis.call('HGET', key, 'held:' .. member) == '0' then redis.call('HDEL', key, 'held:' .. member) end
  end
end

-- Notes that the sessions among `accounts` are in use. One that has no balance needs no note.
local function keep_sessions(prefix, accounts, has_balance)
  for _, account in ipairs(accounts) do
    if account.idle_seconds then
      local idle_key, idle_at = prefix .. 'idle:' .. account.book, digits(math.floor(now) + account.idle_seconds)
      if has_balance or redis.call('ZSCORE', idle_key, account.member) then
        redis.call('ZADD', idle_key, idle_at, account.member)
        local seconds = account.keep_until > 0 and math.max(60, account.keep_until - now) or account.idle_seconds
        redis.call('EXPIRE', idle_key, digits(seconds))
        redis.call('EXPIRE', prefix .. 'book:' .. account.book, digits(seconds))
      end
    end
  end
end

-- Appends spent, held and granted of each account to `reply`, as text, which loses no digits.
local function read_balances(prefix, accounts, reply)
  for _, account in ipairs(accounts) do
    if account.idle_seconds then forget_idle(prefix, account) end
    local member = account.member
    local found = redis.call(
      'HMGET', prefix .. 'book:' .. account.book, 'spent:' .. member, 'held:' .. member, 'granted:' .. member)
    for column = 1, 3 do reply[#reply + 1] = found[column] or '0' end
  end
  return reply
end

local function add_to_totals(prefix, day, row, counts, sign)
  local key, is_new = prefix .. 'totals:' .. day, false
  for column, count in ipairs(counts) do
    if count ~= 0 then
      is_new = redis.call('HINCRBY', key, row .. '\t' .. COLUMNS[column], digits(sign * count)) == count or is_new
    end
  end
  if is_new then redis.call('SADD', prefix .. 'days', day) end
end

-- Returns what still counts against a rate, and the latest time that any replica has seen.
local function read_rate(prefix, team, unit, per_minute)
  if per_minute == 0 then return 0, now end
  local found = redis.call('GET', prefix .. 'rate:' .. unit .. ':' .. team)
  if not found then return 0, now end
  local used, updated_at = string.match(found, '(%S+) (%S+)')
  local at = math.max(now, tonumber(updated_at))
  return math.max(0, tonumber(used) - (at - tonumber(updated_at)) * per_minute / 60), at
end

local function write_rate(prefix, team, unit, per_minute, used, at)
  if per_minute == 0 then return end
  local seconds = math.min(MEMORY_SECONDS, 60 + used * 60 / per_minute)
  local value = string.format('%.17g %.17g', used, at)
  redis.call('SET', prefix .. 'rate:' .. unit .. ':' .. team, value, 'EX', digits(seconds))
end
