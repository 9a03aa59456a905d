-- One operation on one record. ARGV: the mutant's name, the operation, then its arguments.
local key, bug, operation = KEYS[1], ARGV[1], ARGV[2]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
if bug == 'lease-by-own-clock' and operation == 'claim' then
  now = tonumber(ARGV[7])
end
if redis.call('PTTL', key) == 0 then
  redis.call('DEL', key)
end
local fingerprint, holder, lease_end, status, headers, body =
  unpack(redis.call('HMGET', key, 'fingerprint', 'token', 'lease', 'status', 'headers', 'body'))
local has_lapsed = lease_end and tonumber(lease_end) <= now

if operation == 'complete' or operation == 'release' then
  local is_unfenced = bug == 'unfenced-' .. operation and fingerprint
  if (holder ~= ARGV[3] and not is_unfenced) or (bug == 'late-complete-refused' and has_lapsed and operation == 'complete') then
    return 0
  elseif operation == 'release' then
    return redis.call('DEL', key)
  end
  redis.call('HSET', key, 'status', ARGV[4], 'headers', ARGV[5], 'body', ARGV[6])
  redis.call('HDEL', key, 'token', 'lease')
  if bug == 'complete-drops-expiry' then
    redis.call('PERSIST', key)
  end
  return 1
end

-- 'claim' takes the key if it is free, 'look' only says so, and 'seize' takes it whatever it holds.
local wanted, token, lease, ttl = ARGV[3], ARGV[4], ARGV[5], ARGV[6]
local new_lease_end = string.format('%.0f', now + lease)
local can_take_over = has_lapsed and bug ~= 'no-lease' and (fingerprint == wanted or bug == 'takeover-ignores-fingerprint')
if bug == 'takeover-reads-then-writes' and operation == 'claim' then
  can_take_over = false
end
if fingerprint and holder ~= token and not can_take_over and operation ~= 'seize' then
  if status and bug == 'replay-extends-ttl' then
    redis.call('PEXPIRE', key, ttl)
  elseif holder and bug == 'tries-extend-lease' then
    redis.call('HSET', key, 'lease', new_lease_end)
  end
  return status and {fingerprint, status, headers, body} or {fingerprint}
end
if operation ~= 'look' then
  redis.call('HDEL', key, 'status', 'headers', 'body')
  local keeps_lease = bug == 'takeover-keeps-old-lease' and lease_end
  redis.call('HSET', key, 'fingerprint', wanted, 'token', token, 'lease', keeps_lease or new_lease_end)
  if bug ~= 'expiry-set-separately' then
    redis.call('PEXPIRE', key, bug == 'record-ends-with-lease' and lease or ttl)
  end
end
return {}
