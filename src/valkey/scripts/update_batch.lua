-- As complete.lua, release.lua or renew.lua, for each key. ARGV: lease and expiry in milliseconds,
-- and then for each key which of the three it is, a token, a status, headers and a body.
-- Answers a list. It has -1 for a record that cannot be read.
local answers, has_written = {}, false

local function update(key, action, status, headers, body)
  if action == 'release' then
    return redis.call('DEL', key)
  end
  if not has_written then
    -- As in complete.lua, this changes nothing and gets the script past a full server.
    redis.call('HDEL', key, 'status')
    has_written = true
  end
  if action == 'complete' then
    redis.call('HSET', key, 'status', status, 'headers', headers, 'body', body)
    redis.call('HDEL', key, 'token', 'lease')
    return 1
  end
  local time = redis.call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)
  redis.call('HSET', key, 'lease', string.format('%.0f', now + ARGV[1]))
  return redis.call('PEXPIRE', key, ARGV[2])
end

for index, key in ipairs(KEYS) do
  local action, token, status, headers, body = unpack(ARGV, 5 * index - 2, 5 * index + 2)
  local holder = redis.pcall('HGET', key, 'token')
  if holder == token then
    answers[index] = update(key, action, status, headers, body)
  else
    answers[index] = type(holder) == 'table' and -1 or 0
  end
end
return answers
