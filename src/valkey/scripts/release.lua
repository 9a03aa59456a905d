-- ARGV: token. Answers 1 if the token held the key, else 0.
local key = KEYS[1]
if redis.call('HGET', key, 'token') ~= ARGV[1] then
  return 0
end
return redis.call('DEL', key)
