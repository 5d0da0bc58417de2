-- Reads as many of the hashes in KEYS, from the first on, as have at most ARGV[1] fields together.
-- Each comes as one text, its fields and values on lines of their own, which is far cheaper to parse.

local texts, room = {}, tonumber(ARGV[1])
for index, key in ipairs(KEYS) do
  room = room - redis.call('HLEN', key)
  if room < 0 then break end
  texts[index] = table.concat(redis.call('HGETALL', key), '\n')
end
return texts
