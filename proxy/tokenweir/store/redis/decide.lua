-- Whether a call may go, and with which output cap: the rule of store/decision.py.

local SHARES = 20
local NO_LIMIT = -1

local function costs(call, account)
  if account.unit == 'usd' then return call.input_nano_usd, call.step_nano_usd end
  return call.input_tokens, call.step_tokens
end

local function worst_case(call, account, cap)
  local base, step = costs(call, account)
  return base + step * cap
end

local function affordable_cap(call, account, unspent)
  local base, step = costs(call, account)
  if base > unspent then return -1 end
  if step == 0 then return call.wanted_cap end
  local cap = math.floor((unspent - base) / step)
  if call.takes_share then
    return math.min(cap, math.max(call.least_cap, math.floor(unspent / (SHARES * step))))
  end
  return cap
end

local function rate_wait_seconds(used, needed, per_minute)
  if per_minute == 0 then return 0 end
  return math.max(0, math.min(used, used + needed - per_minute)) * 60 / per_minute
end

local function crowding(call, account, spent, held, granted, cap)
  if account.unit == 'calls' then return held >= account.hard_limit and 'concurrency' end
  local taken = spent + held - granted
  if account.hard_limit ~= NO_LIMIT and worst_case(call, account, cap) > math.max(0, account.hard_limit - taken) then
    return 'hard_busy'
  end
  return account.soft_limit ~= NO_LIMIT and taken >= account.soft_limit and 'soft_busy'
end

-- `reply` has four places for what this returns, and then the balances.
local function balance_at(reply, index)
  return tonumber(reply[3 * index + 2]), tonumber(reply[3 * index + 3]), tonumber(reply[3 * index + 4])
end

-- Returns the verdict, the account in the way (from 0), the cap, and the seconds until a rate allows the call.
local function decide(call, reply, used_requests, used_tokens)
  local cap = call.wanted_cap
  for index, account in ipairs(call.accounts) do
    local spent, _, granted = balance_at(reply, index)
    if account.soft_limit ~= NO_LIMIT and spent >= account.soft_limit + granted then
      return 'soft_exhausted', index - 1, 0, 0
    end
    if account.hard_limit ~= NO_LIMIT and account.unit ~= 'calls' then
      cap = math.min(cap, affordable_cap(call, account, math.max(0, account.hard_limit + granted - spent)))
      if cap < call.least_cap then return 'hard_exhausted', index - 1, 0, 0 end
    end
  end
  if cap < call.wanted_cap then cap = math.min(cap, call.most_lowered_cap) end

  local wait_seconds = rate_wait_seconds(used_requests, 1, call.requests_per_minute)
  if wait_seconds > 0 then return 'request_rate', 0, cap, wait_seconds end
  wait_seconds = rate_wait_seconds(used_tokens, call.rate_tokens, call.tokens_per_minute)
  if wait_seconds > 0 then return 'token_rate', 0, cap, wait_seconds end

  for index, account in ipairs(call.accounts) do
    local spent, held, granted = balance_at(reply, index)
    local verdict = crowding(call, account, spent, held, granted, cap)
    if verdict then return verdict, index - 1, cap, 0 end
  end
  return 'ok', 0, cap, 0
end

-- Decides again for a call that found a budget busy. Nobody can wait for a long hold: it counts as spend.
-- In place of the seconds to wait, it returns the long holds on the account in the way.
local function decide_beside_long_holds(call, reply, long_held)
  local as_if_spent, longs = {0, 0, 0, 0}, {}
  for index, account in ipairs(call.accounts) do
    longs[index] = long_held[account.book .. '\t' .. account.member]
    local amount, at = longs[index] and longs[index].amount or 0, 3 * index + 2
    local spent, held, granted = balance_at(reply, index)
    as_if_spent[at], as_if_spent[at + 1], as_if_spent[at + 2] = spent + amount, held - amount, granted
  end
  local verdict, in_the_way, cap = decide(call, as_if_spent, 0, 0) -- the rates have allowed it already
  local long = verdict ~= 'ok' and longs[in_the_way + 1]
  return verdict, in_the_way, cap, long and {digits(long.amount), long.name} or 0
end

local function hold_amount(call, account, cap)
  if account.unit == 'calls' then return 1 end
  if account.hard_limit ~= NO_LIMIT and call.mode == 'enforce' then return worst_case(call, account, cap) end
  return amount_of(call.counts, account.unit)
end
