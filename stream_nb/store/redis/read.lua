-- Reads fields of several tables at one moment.
-- argument  {{table, names}, ...}
-- returns   {values, ...} in msgpack

local result = {}
for i, wanted in ipairs(argument) do
  result[i] = get(wanted[1], wanted[2])
end
return cmsgpack.pack(result)
