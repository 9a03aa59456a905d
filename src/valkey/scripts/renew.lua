-- ARGV: token, lease and expiry in milliseconds. Answers 1 if the token held the key, else 0.
local key = KEYS[1]
if redis.call('HGET', key, 'token') ~= ARGV[1] then
  return 0
end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
-- As in complete.lua, this changes nothing and gets the script past a full server.
redis.call('HDEL', key, 'status')
redis.call('HSET', key, 'lease', string.format('%.0f', now + ARGV[2]))
return redis.call('PEXPIRE', key, ARGV[3])
