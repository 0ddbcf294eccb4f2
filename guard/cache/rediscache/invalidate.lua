-- Deletes a record and its lock.
-- Reply: a time later than the start of any load that the key has had.
local locked = tonumber(redis.pcall('HGET', KEYS[1], 'locked')) or 0
redis.call('DEL', KEYS[1])
return locked == now and now + 1 or now
