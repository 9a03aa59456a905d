-- Makes the world that a script sees. Takes the function that runs a command and the JSON library,
-- and returns the scripts' globals and the function that runs a script. Errors are tables with the
-- field `err`.
local command, cjson = ...

local function is_error(value)
  return type(value) == 'table' and type(value.err) == 'string'
end

local server = { pcall = command }

function server.call(...)
  local reply = command(...)
  if is_error(reply) then error(reply) end
  return reply
end

function server.error_reply(text)
  return { err = text:find(' ', 1, true) and text or 'ERR ' .. text }
end

function server.status_reply(text)
  return { ok = text }
end

local function with_plain_error(ok, first, ...)
  if not ok and is_error(first) then return ok, first.err end
  return ok, first, ...
end

-- These draw on the whole process's state, which would make runs differ.
math.random, math.randomseed = nil, nil

local visible = {
  redis = server, server = server, math = math, string = string, table = table, cjson = cjson,
  assert = assert, error = error, ipairs = ipairs, next = next, pairs = pairs, select = select,
  tonumber = tonumber, tostring = tostring, type = type, unpack = unpack,
  pcall = function(...) return with_plain_error(pcall(...)) end,
}

setmetatable(visible, {
  __index = function(_, name)
    error("Script attempted to access nonexistent global variable '" .. name .. "'", 2)
  end,
})

local globals = setmetatable({}, {
  __index = visible,
  __newindex = function() error('Attempt to modify a readonly table', 2) end,
})

return globals, function(script, keys, arguments)
  visible.KEYS, visible.ARGV = keys, arguments
  local ok, result = pcall(script)
  if ok or is_error(result) then return result end
  return { err = 'ERR ' .. tostring(result) }
end
