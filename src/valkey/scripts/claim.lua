-- ARGV: fingerprint, token, lease and ttl in milliseconds.
-- Answers {'claimed'}, {'running', fingerprint} or {'completed', fingerprint, status, headers, body}.
local key, fingerprint, token = KEYS[1], ARGV[1], ARGV[2]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local life = redis.call('PTTL', key)
if life == 0 then
  -- The server keeps a key through the millisecond in which it ends.
  redis.call('DEL', key)
elseif life ~= -2 then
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
redis.call('PEXPIRE', key, ARGV[4])
return {'claimed'}
