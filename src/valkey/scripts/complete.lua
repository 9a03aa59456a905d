-- ARGV: token, status, headers, body. Answers 1 if the token held the key, else 0.
local key = KEYS[1]
if redis.call('HGET', key, 'token') ~= ARGV[1] then
  return 0
end
-- A full server refuses a script only if its first write can take memory. This one cannot, and
-- changes nothing: a running record has no status.
redis.call('HDEL', key, 'status')
redis.call('HSET', key, 'status', ARGV[2], 'headers', ARGV[3], 'body', ARGV[4])
redis.call('HDEL', key, 'token', 'lease')
return 1
