-- Comes before every script.
-- KEYS[1]  the model's `meta` key. Its other keys share that prefix, and so its Cluster slot.
-- KEYS[2]  a key that never exists. Because of it, a Cluster refuses the whole script while the
--          slot is moving, when some of the model's keys are on another node.
-- ARGV[1]  the script's one argument, in msgpack; false stands for no value.

local prefix = string.sub(KEYS[1], 1, -#"meta" - 1)
local argument = cmsgpack.unpack(ARGV[1])
local CHUNK = 4000 -- `unpack` fails at 8,000 values.

local function damaged(key, problem)
  error({ err = "DAMAGED " .. key .. " " .. problem })
end

local function require_type(key, wanted)
  local found = redis.call("TYPE", key).ok
  if found ~= wanted and found ~= "none" then
    damaged(key, "is a " .. found .. ", not a " .. wanted)
  end
end

-- A command that the user may not run would stop a script halfway.
local function require_permission(commands)
  for _, command in ipairs(commands) do
    if not redis.acl_check_cmd(unpack(command)) then
      error({ err = "NOPERM it may not run " .. command[1] })
    end
  end
end

local function call_in_chunks(command, key, arguments, size)
  size = size or #arguments
  for first = 1, size, CHUNK do
    redis.call(command, key, unpack(arguments, first, math.min(first + CHUNK - 1, size)))
  end
end

-- Reads fields of a table. Each value is text, or false.
local function get(table_name, names)
  local key, values = prefix .. table_name, {}
  for first = 1, #names, CHUNK do
    local last = math.min(first + CHUNK - 1, #names)
    local page = redis.pcall("HMGET", key, unpack(names, first, last))
    if page.err then
      require_type(key, "hash")
      error(page)
    elseif #names <= CHUNK then
      return page
    end
    for i = 1, #page do
      values[first + i - 1] = page[i]
    end
  end
  return values
end
