-- The life of a hold. Its record is JSON: [[[book, member, held, estimate, keep_until], ...], day, row, counts].

local function take_hold(prefix, call, cap)
  local parts = {}
  for index, account in ipairs(call.accounts) do
    local held = hold_amount(call, account, cap)
    add(prefix, account.book, 'held:' .. account.member, held, account.keep_until)
    -- cjson keeps 14 digits. An estimate has fewer, but a hold can have more.
    parts[index] = {
      account.book, account.member, digits(held), amount_of(call.counts, account.unit), account.keep_until,
    }
  end
  redis.call('SET', prefix .. 'hold:' .. call.hold_id, cjson.encode({parts, call.day, call.row, call.counts}))
  redis.call('ZADD', prefix .. 'leases', digits(math.ceil(call.lease_until)), call.hold_id)
end

local function take_record(key)
  local text = redis.call('GET', key)
  if not text then return nil end
  redis.call('DEL', key)
  return cjson.decode(text), text
end

local function add_held(prefix, record, sign)
  for _, part in ipairs(record[1]) do
    add(prefix, part[1], 'held:' .. part[2], sign * tonumber(part[3]), part[5])
  end
end

local function end_hold(prefix, hold_id)
  redis.call('ZREM', prefix .. 'leases', hold_id)
  local record, text = take_record(prefix .. 'hold:' .. hold_id)
  if record then add_held(prefix, record, -1) end
  return record, text
end

-- Charges a lapsed hold, or with a sign of -1 takes that back, and leaves a notice of it.
local function charge_estimate(prefix, hold_id, record, sign)
  for _, part in ipairs(record[1]) do
    add(prefix, part[1], 'spent:' .. part[2], sign * part[4], part[5])
  end
  local counts = {}
  for column, count in ipairs(record[4]) do counts[column] = count end
  if string.sub(hold_id, -#UNPRICED_SUFFIX) == UNPRICED_SUFFIX then counts[8], counts[9] = counts[1], 0 end
  add_to_totals(prefix, record[2], record[3], counts, sign)
  local notice = cjson.encode({now, sign, hold_id, record[2], record[3], counts})
  redis.call('ZADD', prefix .. 'lapse_notices', ARGV[2], notice)
  redis.call('EXPIRE', prefix .. 'lapse_notices', MEMORY_SECONDS)
end

local swept = {}

local function charge_lapsed_holds(prefix)
  if swept[prefix] then return end
  swept[prefix] = true
  for _, hold_id in ipairs(redis.call('ZRANGEBYSCORE', prefix .. 'leases', '-inf', ARGV[3])) do
    local record, text = end_hold(prefix, hold_id)
    if record then
      charge_estimate(prefix, hold_id, record, 1)
      redis.call('SET', prefix .. 'lapsed:' .. hold_id, text, 'EX', MEMORY_SECONDS)
      redis.call('HDEL', prefix .. 'long_holds', hold_id)
    end
  end
end

local function undo_lapse(prefix, hold_id)
  local record = take_record(prefix .. 'lapsed:' .. hold_id)
  if record then charge_estimate(prefix, hold_id, record, -1) end
  return record
end

-- Returns whether there was a hold, or a lapse, to undo.
local function undo_hold(prefix, hold_id)
  return (end_hold(prefix, hold_id) or undo_lapse(prefix, hold_id)) ~= nil
end

local function renew_hold(prefix, entry)
  local key = prefix .. 'hold:' .. entry.hold_id
  local record = take_record(key)
  if not record then
    record = undo_lapse(prefix, entry.hold_id)
    if not record then return end
    add_held(prefix, record, 1)
  end
  if #entry.counts > 0 then
    record[4] = entry.counts
    for index, part in ipairs(record[1]) do part[4] = entry.estimates[index] end
  end
  redis.call('SET', key, cjson.encode(record))
  redis.call('ZADD', prefix .. 'leases', digits(math.ceil(entry.lease_until)), entry.hold_id)
  if entry.name ~= '' then redis.call('HSET', prefix .. 'long_holds', entry.hold_id, entry.name) end
end

-- For each account that has long holds, under its book and member: their sum, and the largest with its name.
local function read_long_held(prefix)
  local sums, names = {}, redis.call('HGETALL', prefix .. 'long_holds')
  for index = 1, #names, 2 do
    local text = redis.call('GET', prefix .. 'hold:' .. names[index])
    if not text then redis.call('HDEL', prefix .. 'long_holds', names[index]) end
    for _, part in ipairs(text and cjson.decode(text)[1] or {}) do
      local account, held = part[1] .. '\t' .. part[2], tonumber(part[3])
      if held > 0 then
        local sum = sums[account] or {amount = 0, largest = 0}
        sums[account], sum.amount = sum, sum.amount + held
        if held > sum.largest then sum.largest, sum.name = held, names[index + 1] end
      end
    end
  end
  return sums
end
