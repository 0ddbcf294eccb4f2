-- Reads a record, and takes its lock if it is due and nobody else holds that.
-- ARGV: owner, lock lifetime, how recently a record's load must have begun for it
-- to be believed (negative: no bound), and the earliest time at which it may have.
-- Reply: {1 if the lock is the caller's} and, if there is a record, its age,
-- refresh age, stale age, drop age, 1 if the key is absent, and value.
local key, owner, lifetime, trusted, earliest = KEYS[1], ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local r = redis.call('HMGET', key, 'began', 'loaded', 'refresh', 'stale', 'drop', 'absent', 'value', 'owner', 'lease')
local began, loaded, refresh, stale, drop = tonumber(r[1]), tonumber(r[2]), tonumber(r[3]), tonumber(r[4]), tonumber(r[5])

local reply, due = {0}, true
if began and loaded and refresh and stale and drop and r[7] and began >= earliest and
  (trusted < 0 or math.max(now - began, 0) < trusted) then
  local age = math.max(now - loaded, 0)
  if age < drop then
    reply, due = {0, age, refresh, stale, drop, tonumber(r[6]) or 0, r[7]}, age >= refresh
  end
end

-- The owner's own lock is no obstacle: the client may send a script twice.
if due and (r[8] == owner or (tonumber(r[9]) or 0) <= now) then
  redis.call('HSET', key, 'owner', owner, 'locked', now)
  hold(key, lifetime)
  reply[1] = 1
end
return reply
