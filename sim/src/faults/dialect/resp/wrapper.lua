-- Runs a subject's script with some commands refused, and reports what it tried.
-- The lines before these set `real`, `script`, `writes`, `write_error` and `publish_error`.
local tried_to_write, wrote, was_refused, messages = 0, 0, 0, {}

local function guarded(run, fail)
  return function(command, ...)
    local name, refusal = string.lower(tostring(command)), nil
    local is_write = string.find(writes, ' ' .. name .. ' ', 1, true)
    if is_write then
      tried_to_write, refusal = 1, write_error
    elseif name == 'publish' or name == 'spublish' then
      local channel, payload = ...
      messages[#messages + 1], refusal = {tostring(payload), tostring(channel)}, publish_error
    end
    if refusal then
      was_refused = 1
      return fail({err = refusal})
    end
    if is_write then wrote = 1 end
    return run(command, ...)
  end
end

-- The script sees these two locals in place of the globals.
redis = {}
for name, value in pairs(real) do redis[name] = value end
redis.call = guarded(real.call, error)
redis.pcall = guarded(real.pcall, function(reply) return reply end)
server = redis

local ok, result = pcall(script)
if not ok then
  local message = tostring(type(result) == 'table' and result.err or result)
  result = {err = string.find(message, '^%u+ ') and message or 'ERR ' .. message}
end
-- A nil ends a list, so the result comes last.
return {tried_to_write, wrote, was_refused, messages, result}
