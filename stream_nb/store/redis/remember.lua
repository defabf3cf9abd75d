-- Puts or deletes remembered events, and then drops a bounded number of the oldest.
-- KEYS     `meta`, and the six below
-- ARGV[1]  in msgpack, the fields of `remembered._Arguments`
-- returns  1, or nil if there is no model

local events, by_age, by_scope, shares, sizes, tables = unpack(KEYS, 2)
local request = cmsgpack.unpack(ARGV[1])
if redis.call("EXISTS", KEYS[1]) == 0 then
  return nil
end

-- A script does not roll back, so all that can fail comes before the first change.
for key, wanted in pairs({ [events] = "hash", [by_age] = "zset", [by_scope] = "zset", [shares] = "zset",
                           [sizes] = "hash", [tables] = "set" }) do
  local found = redis.call("TYPE", key).ok
  if found ~= wanted and found ~= "none" then
    return redis.error_reply("DAMAGED " .. key .. " is a " .. found .. ", not a " .. wanted)
  end
end
for verb, arguments in pairs({ HSET = 2, HDEL = 1, ZADD = 2, ZREM = 1, ZRANGE = 2, SADD = 1, SREM = 1 }) do
  if redis.acl_check_cmd and not redis.acl_check_cmd(verb, events, unpack({ 0, 0 }, 1, arguments)) then
    return redis.error_reply("NOPERM it may not run " .. verb)
  end
end

local noted = redis.call("HMGET", sizes, "remembered", "by-scope")
local stored, was_listed = tonumber(noted[1]) or 0, tonumber(noted[2]) or 0
local listed = was_listed
local bytes = redis.call("EXISTS", events) == 1 and stored or 0

local function size_of(id, value)
  return value and #id + #value + request.entry_overhead or 0
end

-- Lists an event under its scope, or with a sign of -1 takes it off the list.
local function list(id, value, sign)
  local scope, own = string.match(id, "^([^:]*):(.*)")
  if not (scope and value) then
    return
  end
  local member = scope .. ":" .. string.sub(value, 1, request.time_digits) .. own
  if (sign > 0 and redis.call("ZADD", by_scope, 0, member) or redis.call("ZREM", by_scope, member)) == 1 then
    listed = listed + sign * size_of(id, value)
    if tonumber(redis.call("ZADD", shares, "INCR", sign * size_of(id, value), scope)) <= 0 then
      redis.call("ZREM", shares, scope)
    end
  end
end

-- Gives the ids that go next for room: the largest scope's oldest, about a twentieth at a time.
-- Events that are under no scope, as after an import, go by age alone.
local function next_to_go()
  local largest = listed == bytes and redis.call("ZRANGE", shares, -1, -1, "WITHSCORES") or {}
  if #largest == 0 then
    return redis.call("ZRANGE", by_age, 0, 249)
  end
  local scope, most = largest[1] .. ":", math.min(math.ceil(largest[2] / 8000), 250)
  local ids = redis.call("ZRANGE", by_scope, "[" .. scope, "(" .. largest[1] .. ";", "BYLEX", "LIMIT", 0, most)
  for i, member in ipairs(ids) do
    ids[i] = scope .. string.sub(member, #scope + request.time_digits + 1)
  end
  return ids
end

local function put(ids, values)
  local entries, times = {}, {}
  for i, old in ipairs(redis.call("HMGET", events, unpack(ids))) do
    bytes = bytes + size_of(ids[i], values[i]) - size_of(ids[i], old)
    if request.by_scope or listed > 0 then
      list(ids[i], old, -1)
      list(ids[i], request.by_scope and values[i], 1)
    end
    entries[2 * i - 1], entries[2 * i] = ids[i], values[i]
    times[2 * i - 1], times[2 * i] = string.sub(values[i], 1, request.time_digits), ids[i]
  end
  redis.call("HSET", events, unpack(entries))
  redis.call("ZADD", by_age, unpack(times))
  redis.call("SADD", tables, "remembered")
end

-- Deletes these in order, while more than `floor` bytes are held.
local function delete(ids, floor)
  local going = {}
  for i, old in ipairs(redis.call("HMGET", events, unpack(ids))) do
    if bytes > floor then
      going[i], bytes = ids[i], bytes - size_of(ids[i], old)
      if listed > 0 then
        list(ids[i], old, -1)
      end
    end
  end
  redis.call("HDEL", events, unpack(going))
  redis.call("ZREM", by_age, unpack(going))
  if redis.call("EXISTS", events) == 0 then
    redis.call("SREM", tables, "remembered")
  end
end

if #request.values > 0 then
  put(request.ids, request.values)
elseif #request.ids > 0 then
  delete(request.ids, -math.huge)
end

local dropped = 0
while dropped < 10000 do
  local expired = redis.call("ZRANGE", by_age, "-inf", "(" .. request.oldest, "BYSCORE", "LIMIT", 0, 250)
  local oldest = #expired == 0 and bytes > request.most_bytes and next_to_go()
  if #expired > 0 then
    delete(expired, -math.huge)
  elseif oldest and #oldest > 0 then
    delete(oldest, request.most_bytes)
  else
    break
  end
  dropped = dropped + #(oldest or expired)
end

if bytes ~= stored then
  redis.call("HSET", sizes, "remembered", string.format("%d", math.max(bytes, 0)))
end
if listed ~= was_listed then
  redis.call("HSET", sizes, "by-scope", string.format("%d", listed))
end
return 1
