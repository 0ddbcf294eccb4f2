-- Extends a lock that the caller still holds. A lifetime of 0 releases it.
-- ARGV: owner, lock lifetime.
local r = redis.call('HMGET', KEYS[1], 'owner', 'lease')
if r[1] == ARGV[1] and (tonumber(r[2]) or 0) > now then
  hold(KEYS[1], tonumber(ARGV[2]))
end
return {1}
