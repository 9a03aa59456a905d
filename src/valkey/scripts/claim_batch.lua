-- As claim.lua, for each key. ARGV: lease and expiry in milliseconds, the longest body to send back,
-- and then a fingerprint and a token for each key.
-- Answers a list. It has -1 for a record that cannot be read, or whose body is too long.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local lease_end = string.format('%.0f', now + ARGV[1])

local function obstacle(key, fingerprint, token)
  local held_for, holder, lease, status, headers, body =
    unpack(redis.call('HMGET', key, 'fingerprint', 'token', 'lease', 'status', 'headers', 'body'))
  if status then
    return #body > tonumber(ARGV[3]) and -1 or {'completed', held_for, status, headers, body}
  end
  if held_for ~= fingerprint or (holder ~= token and tonumber(lease) > now) then
    return {'running', held_for}
  end
end

-- Most batches have only new keys.
local any_exists = redis.call('EXISTS', unpack(KEYS)) > 0
local answers = {}
for index, key in ipairs(KEYS) do
  local fingerprint, token = ARGV[2 * index + 2], ARGV[2 * index + 3]
  if any_exists and redis.call('EXISTS', key) == 1 then
    local is_readable, answer = pcall(obstacle, key, fingerprint, token)
    answers[index] = not is_readable and -1 or answer
  end
  if not answers[index] then
    redis.call('HSET', key, 'fingerprint', fingerprint, 'token', token, 'lease', lease_end)
    answers[index] = redis.call('PEXPIRE', key, ARGV[2])
  end
end
return answers
