-- KEYS: the record, and a key that lives for as long as its lease.
-- ARGV: fingerprint, token, lease and ttl in milliseconds.
-- Answers with nothing if it claimed, else with the fingerprint and any response.
local record = redis.call('HMGET', KEYS[1], 'request', 'holder', 'status', 'headers', 'body')
local request, holder, status = unpack(record)
if status then
  return {request, status, record[4], record[5]}
end
local is_leased = holder ~= ARGV[2] and redis.call('EXISTS', KEYS[2]) == 1
if request and (request ~= ARGV[1] or is_leased) then
  return {request}
end
redis.call('HSET', KEYS[1], 'request', ARGV[1], 'holder', ARGV[2])
redis.call('PEXPIRE', KEYS[1], ARGV[4])
redis.call('SET', KEYS[2], '', 'PX', ARGV[3])
return {}
