-- Stores a record and releases the lock, unless the key was invalidated or
-- locked by another node meanwhile. The owner stays, so a repeat has the same effect.
-- ARGV: owner, how long the load took, refresh age, stale age, drop age, absent, value.
-- Reply: {1 if it was stored}.
local key = KEYS[1]
local r = redis.call('HMGET', key, 'owner', 'locked')
if r[1] ~= ARGV[1] then
  return {0}
end
-- Not simply now: this script may have waited in a frozen server.
local loaded = math.min(now, r[2] + ARGV[2])
redis.call('HSET', key, 'began', r[2], 'loaded', loaded, 'refresh', ARGV[3], 'stale', ARGV[4], 'drop', ARGV[5],
  'absent', ARGV[6], 'value', ARGV[7], 'lease', 0)
redis.call('PEXPIREAT', key, loaded + ARGV[5])
return {1}
