#!lua
-- Replaces a tally with an imported copy that has more reports. Returns how many more.
--
-- KEYS: the index of tallies, the tally.
-- ARGV: the tally's name and reports, then each page's number and cells.

local gained = tonumber(ARGV[2]) - tonumber(redis.call('HGET', KEYS[2], 'reports') or 0)
if gained <= 0 then
  return 0
end
redis.call('ZADD', KEYS[1], 0, ARGV[1])
redis.call('DEL', KEYS[2])
redis.call('HSET', KEYS[2], 'reports', ARGV[2])
for arg = 3, #ARGV, 2 do
  redis.call('HSET', KEYS[2], ARGV[arg], ARGV[arg + 1])
end
return gained
