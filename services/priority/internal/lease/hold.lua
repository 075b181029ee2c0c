-- Takes, renews or gives up the lease, and returns 0 (denied), 1 (taken) or 2 (kept).
--
-- KEYS[1], [2]  the lease and the snapshot
-- ARGV[1]       the holder
-- ARGV[2]       the lease's life in milliseconds, or 0 to give it up
-- ARGV[3]       the snapshot, or empty to leave it
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then
  return 0
end
if ARGV[2] == '0' then
  redis.call('DEL', KEYS[1])
else
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
end
if not holder then
  return 1
end
if ARGV[3] ~= '' then
  redis.call('SET', KEYS[2], ARGV[3])
end
return 2
