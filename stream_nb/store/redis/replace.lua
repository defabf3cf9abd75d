-- Deletes the model, and puts staged keys in its place if there are any.
-- argument.overwrite  whether a model may be there already
-- argument.shelves    the tables that have an index by age
-- argument.keep       a shelf that outlives the old model if it holds anything, or false
-- argument.staging    what the staged keys' names start with, after the prefix
-- argument.staged     {{name, the command that measures it, its size}, ...}
-- argument.epoch      the staged model's, by which a repeated call knows that it is done
-- returns             "replaced", "created", "exists" or "incomplete"

if argument.epoch and redis.pcall("HGET", KEYS[1], "epoch") == argument.epoch then
  return "replaced"
end
local registry = prefix .. "tables"
local existed = redis.call("EXISTS", KEYS[1], registry) > 0
if existed and not argument.overwrite then
  return "exists"
end
for _, staged in ipairs(argument.staged) do
  if redis.call(staged[2], prefix .. argument.staging .. staged[1]) ~= staged[3] then
    return "incomplete"
  end
end

local any = KEYS[1]
require_permission({ { "UNLINK", any }, { "PERSIST", any }, { "RENAME", any, any } })
require_permission({ { "SADD", any, "" }, { "HSET", any, "", "" } })

local kept, kept_bytes = {}, false
if argument.keep and redis.call("EXISTS", prefix .. argument.keep) == 1 then
  kept = { [argument.keep] = true, [argument.keep .. ":by-age"] = true }
  kept_bytes = get("sizes", { argument.keep })[1] or 0
end

local old = {}
if redis.call("TYPE", registry).ok == "set" then
  old = redis.call("SMEMBERS", registry)
elseif existed then -- With the list of tables damaged, only a search finds them all.
  for _, key in ipairs(redis.call("KEYS", prefix .. "*")) do
    local name = string.sub(key, #prefix + 1)
    if not string.find(name, "^staging:") then
      table.insert(old, name)
    end
  end
end
for _, name in ipairs({ "meta", "tables", "sizes", "changes" }) do
  table.insert(old, name)
end
for _, shelf in ipairs(argument.shelves) do
  table.insert(old, shelf .. ":by-age")
end
for _, name in ipairs(old) do
  if not kept[name] then
    redis.call("UNLINK", prefix .. name)
  end
end

for _, staged in ipairs(argument.staged) do
  local name, key = staged[1], prefix .. argument.staging .. staged[1]
  if kept[name] then
    redis.call("UNLINK", key)
  else
    redis.call("PERSIST", key)
    redis.call("RENAME", key, prefix .. name)
  end
end
if kept_bytes then
  redis.call("SADD", registry, argument.keep)
  redis.call("HSET", prefix .. "sizes", argument.keep, kept_bytes)
end
return existed and "replaced" or "created"
