-- The one write. Scripts do not roll back, so all that can fail comes before the first change.
-- argument.expect   {{table, names, values}, ...}
-- argument.add      {{table, names, amounts, may be negative, its table of births or false}, ...}
-- argument.put      {{table, names, values}, ...}
-- argument.shelves  {table = {oldest time to keep, most bytes}}
-- argument.round    what to note in a table of births
-- argument.stamp    names the new version; false leaves the version and the feed alone
-- argument.feed_bytes, argument.entry_overhead, argument.time_digits
-- returns           the stamp that it followed, or nil if a value was not as expected

-- Spells an integer. `tostring` would give 1e+14, and most counts recur, so each is kept.
local spelled = setmetatable({}, {
  __index = function(cache, number)
    cache[number] = string.format("%d", number)
    return cache[number]
  end,
})

-- Reads an integer that is spelled as above, and gives nil for anything else.
local read = setmetatable({ [false] = 0 }, {
  __index = function(cache, text)
    local number = tonumber(text)
    if number and math.abs(number) < 2 ^ 53 and spelled[number] == text then
      cache[text] = number
      return number
    end
  end,
})

local function not_a_count(table_name, name)
  damaged(prefix .. table_name, "holds something other than a count under " .. cjson.encode(name))
end

local function stored_count(table_name, name)
  local number = read[get(table_name, { name })[1]]
  return number and number >= 0 and number or not_a_count(table_name, name)
end

-- 1. Check what the write expects.
for _, expected in ipairs(argument.expect) do
  local values = expected[3]
  for i, found in ipairs(get(expected[1], expected[2])) do
    if found ~= values[i] then
      return nil
    end
  end
end

-- 2. Work out every new value, and check each key and count on the way.
local changes = {} -- {{table, names, values}, ...}

for _, addition in ipairs(argument.add) do
  local table_name, names, amounts, signed, births = unpack(addition)
  local values, turned, rounds = get(table_name, names), {}, {}
  for i = 1, #names do
    local old = values[i]
    local before = read[old]
    if not before or (before < 0 and not signed) then
      not_a_count(table_name, names[i])
    end
    local sum = before + amounts[i]
    local new = (sum > 0 or (signed and sum < 0)) and spelled[sum]
    if births and (not old) ~= (not new) then
      turned[#turned + 1], rounds[#turned + 1] = names[i], new and argument.round
    end
    values[i] = new
  end
  changes[#changes + 1] = { table_name, names, values }
  if #turned > 0 then
    require_type(prefix .. births, "hash")
    changes[#changes + 1] = { births, turned, rounds }
  end
end

for _, put in ipairs(argument.put) do
  require_type(prefix .. put[1], "hash")
  changes[#changes + 1] = put
end

local sizes = { changes = stored_count("sizes", "changes") }
for shelf in pairs(argument.shelves) do
  require_type(prefix .. shelf, "hash")
  require_type(prefix .. shelf .. ":by-age", "zset")
  local size = stored_count("sizes", shelf)
  sizes[shelf] = redis.call("EXISTS", prefix .. shelf) == 1 and size or 0
end
require_type(prefix .. "tables", "set")
local meta = get("meta", { "version", "stamp" })
local version = spelled[stored_count("meta", "version") + 1]
if meta[1] and redis.call("EXISTS", prefix .. "tables") == 0 then
  damaged(prefix .. "tables", "is gone, but the model's other keys are not")
end

local any = KEYS[1]
require_permission({
  { "HSET", any, "", "" }, { "HDEL", any, "" }, { "SADD", any, "" }, { "SREM", any, "" },
  { "ZADD", any, "", "" }, { "ZREM", any, "" }, { "ZRANGE", any, "", "" },
})
if argument.stamp then
  require_permission({
    { "XADD", any, "", "", "" }, { "XDEL", any, "" }, { "XLEN", any }, { "XRANGE", any, "", "" },
    { "UNLINK", any },
  })
end

-- 3. Write.
local function entry_bytes(name, value)
  return value and #name + #value + argument.entry_overhead or 0
end

local function index_by_age(shelf, names, values)
  local added, removed, grown = {}, {}, 0
  for i, old in ipairs(get(shelf, names)) do
    local name, value = names[i], values[i]
    grown = grown + entry_bytes(name, value) - entry_bytes(name, old)
    if value then
      local n = #added
      added[n + 1], added[n + 2] = string.sub(value, 1, argument.time_digits), name
    else
      removed[#removed + 1] = name
    end
  end
  sizes[shelf] = sizes[shelf] + grown
  call_in_chunks("ZADD", prefix .. shelf .. ":by-age", added)
  call_in_chunks("ZREM", prefix .. shelf .. ":by-age", removed)
end

local filled, set = {}, {} -- `set` is reused, since growing a table costs more than filling it.
local function apply(table_name, names, values)
  if argument.shelves[table_name] then
    index_by_age(table_name, names, values)
  end
  local key, deleted, n = prefix .. table_name, {}, 0
  for i = 1, #names do
    local value = values[i]
    if value then
      set[n + 1], set[n + 2], n = names[i], value, n + 2
    else
      deleted[#deleted + 1] = names[i]
    end
  end
  call_in_chunks("HSET", key, set, n)
  call_in_chunks("HDEL", key, deleted)
  filled[table_name] = n > 0 or redis.call("EXISTS", key) == 1
end

if argument.stamp then
  changes[#changes + 1] = { "meta", { "version", "stamp" }, { version, argument.stamp } }
end
for _, change in ipairs(changes) do
  apply(unpack(change))
end

-- 4. Drop each shelf's oldest entries, a bounded number of them.
for shelf, limits in pairs(argument.shelves) do
  local index = prefix .. shelf .. ":by-age"
  for _ = 1, 40 do
    local too_old = "(" .. spelled[limits[1]]
    local names = redis.call("ZRANGE", index, "-inf", too_old, "BYSCORE", "LIMIT", 0, 250)
    if #names == 0 and sizes[shelf] > limits[2] then
      local excess = sizes[shelf] - limits[2]
      local oldest = redis.call("ZRANGE", index, 0, 249)
      for i, value in ipairs(get(shelf, oldest)) do
        if excess > 0 then
          names[i], excess = oldest[i], excess - entry_bytes(oldest[i], value)
        end
      end
    end
    if #names == 0 then
      break
    end
    apply(shelf, names, {})
  end
end

-- 5. Tell the replicas the new values, and keep the feed within its size.
if argument.stamp then
  local feed, packed = prefix .. "changes", cmsgpack.pack(changes)
  local entry = { version .. "-0", "parent", meta[2] or "", "changes", packed }
  if type(redis.pcall("XADD", feed, unpack(entry))) == "table" then -- It was edited.
    redis.call("UNLINK", feed)
    redis.call("XADD", feed, unpack(entry))
  end
  local length = redis.call("XLEN", feed)
  sizes.changes = (length > 1 and sizes.changes or 0) + entry_bytes("", packed)
  while sizes.changes > argument.feed_bytes and length > 1 do
    local oldest = redis.call("XRANGE", feed, "-", "+", "COUNT", 1)[1]
    redis.call("XDEL", feed, oldest[1])
    sizes.changes, length = sizes.changes - entry_bytes("", oldest[2][4]), length - 1
  end
end

for name, bytes in pairs(sizes) do
  if bytes ~= stored_count("sizes", name) then
    redis.call("HSET", prefix .. "sizes", name, spelled[math.max(bytes, 0)])
  end
end
local held, emptied = {}, {}
for table_name, is_filled in pairs(filled) do
  table.insert(is_filled and held or emptied, table_name)
end
call_in_chunks("SADD", prefix .. "tables", held)
call_in_chunks("SREM", prefix .. "tables", emptied)
return meta[2] or ""
