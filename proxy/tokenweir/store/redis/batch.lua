-- Applies the entries in ARGV[1] (store/entries.py), at most once.
-- KEYS[1] has the number of the writer's last batch; ARGV[4] is this one's, or 0 if it may be repeated.
-- Returns nil for a repeat, or JSON with [verdict, account, cap, wait or long holds, balances...] for each entry.

local post = {}
local long_held = {} -- by prefix: read when a budget is first busy, and again after long holds have changed

local function is_busy(verdict)
  return verdict == 'hard_busy' or verdict == 'soft_busy'
end

function post.reserve(prefix, call)
  charge_lapsed_holds(prefix)
  local reply = read_balances(prefix, call.accounts, {'ok', 0, 0, 0})
  local used_requests, requests_at = read_rate(prefix, call.team, 'requests', call.requests_per_minute)
  local used_tokens, tokens_at = read_rate(prefix, call.team, 'tokens', call.tokens_per_minute)
  reply[1], reply[2], reply[3], reply[4] = decide(call, reply, used_requests, used_tokens)
  if is_busy(reply[1]) then
    long_held[prefix] = long_held[prefix] or read_long_held(prefix)
    reply[1], reply[2], reply[3], reply[4] = decide_beside_long_holds(call, reply, long_held[prefix])
  end
  if call.mode == 'preview' then return reply end
  local allowed = reply[1] == 'ok'
  if allowed then
    write_rate(prefix, call.team, 'requests', call.requests_per_minute, used_requests + 1, requests_at)
    write_rate(prefix, call.team, 'tokens', call.tokens_per_minute, used_tokens + call.rate_tokens, tokens_at)
  end
  local is_held = call.mode == 'observe' or (allowed and call.mode == 'enforce')
  if is_held then take_hold(prefix, call, reply[3]) end
  keep_sessions(prefix, call.accounts, is_held)
  return reply
end

function post.settle(prefix, entry)
  if undo_hold(prefix, entry.hold_id) then
    local used, at = read_rate(prefix, entry.team, 'tokens', entry.tokens_per_minute)
    write_rate(prefix, entry.team, 'tokens', entry.tokens_per_minute, math.max(0, used + entry.rate_tokens), at)
  end
  if #entry.counts > 0 then
    for _, account in ipairs(entry.accounts) do
      if account.idle_seconds then forget_idle(prefix, account) end
      add(prefix, account.book, 'spent:' .. account.member, amount_of(entry.counts, account.unit), account.keep_until)
    end
    keep_sessions(prefix, entry.accounts, true)
    add_to_totals(prefix, entry.day, entry.row, entry.counts, 1)
  end
  return read_balances(prefix, entry.accounts, {'ok', 0, 0, 0})
end

function post.renew(prefix, entry)
  renew_hold(prefix, entry)
  if entry.name ~= '' then long_held[prefix] = nil end
  return {'ok', 0, 0, 0}
end

function post.reserve_long(prefix, entry)
  local busy
  for index, check in ipairs(entry.checks) do
    local reply = post.reserve(prefix, check)
    reply[2] = index - 1
    if is_busy(reply[1]) then busy = busy or reply elseif reply[1] ~= 'ok' then return reply end
  end
  if busy then return busy end
  for _, part in ipairs(entry.parts) do
    take_hold(prefix, part, 0)
    keep_sessions(prefix, part.accounts, true)
    redis.call('HSET', prefix .. 'long_holds', part.hold_id, entry.name)
  end
  long_held[prefix] = nil
  return {'ok', 0, 0, 0}
end

function post.settle_long(prefix, entry)
  local earlier = redis.call('GET', prefix .. 'settled:' .. entry.hold_id)
  if earlier then return {earlier == entry.settler and 'ok' or 'unchanged', 0, 0, 0} end
  redis.call('SET', prefix .. 'settled:' .. entry.hold_id, entry.settler, 'EX', SETTLED_MEMORY_SECONDS)
  for _, settlement in ipairs(entry.settlements) do
    post.settle(prefix, settlement)
    redis.call('HDEL', prefix .. 'long_holds', settlement.hold_id)
  end
  long_held[prefix] = nil
  return {'ok', 0, 0, 0}
end

function post.read(prefix, entry)
  charge_lapsed_holds(prefix)
  return read_balances(prefix, entry.accounts, {'ok', 0, 0, 0})
end

function post.read_rate(prefix, entry)
  local used = read_rate(prefix, entry.team, 'requests', entry.requests_per_minute)
  return {'ok', 0, 0, used * 60 / entry.requests_per_minute}
end

function post.grant(prefix, entry)
  local account = entry.account
  local refusal = read_balances(prefix, {account}, {'unchanged', 0, 0, 0})
  if tonumber(refusal[7]) + entry.amount < 0 then return refusal end
  add(prefix, account.book, 'granted:' .. account.member, entry.amount, account.keep_until)
  keep_sessions(prefix, {account}, true)
  redis.call('SADD', prefix .. 'top_ups:' .. entry.owner, entry.record)
  return read_balances(prefix, {account}, {'ok', 0, 0, 0})
end

local entries = cjson.decode(ARGV[1])
if ARGV[4] ~= '0' then
  if tonumber(redis.call('GET', KEYS[1]) or '0') >= tonumber(ARGV[4]) then return false end
  -- A full or read-only Redis refuses a script's first write or none, so a batch is never half applied.
  redis.call('SET', KEYS[1], ARGV[4], 'EX', MEMORY_SECONDS)
end

local replies = {}
for index, entry in ipairs(entries) do
  replies[index] = post[entry.kind](prefix_of(entry.tenant), entry)
end
return cjson.encode(replies)
