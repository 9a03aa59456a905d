-- ARGV: fingerprint, token, lease and expiry in milliseconds.
-- Answers 1 if it claimed, else {'running', fingerprint} or {'completed', fingerprint, status, headers, body}.
local key, fingerprint, token = KEYS[1], ARGV[1], ARGV[2]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

if redis.call('EXISTS', key) == 1 then
  local held_for, holder, lease, status, headers, body =
    unpack(redis.call('HMGET', key, 'fingerprint', 'token', 'lease', 'status', 'headers', 'body'))
  if status then
    return {'completed', held_for, status, headers, body}
  end
  if held_for ~= fingerprint or (holder ~= token and tonumber(lease) > now) then
    return {'running', held_for}
  end
end

redis.call('HSET', key, 'fingerprint', fingerprint, 'token', token, 'lease', string.format('%.0f', now + ARGV[3]))
return redis.call('PEXPIRE', key, ARGV[4])
