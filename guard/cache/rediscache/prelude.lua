-- Times are milliseconds on Redis's clock.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Makes the lock last for lifetime from now, and the key at least as long.
local function hold(key, lifetime)
  redis.call('HSET', key, 'lease', now + lifetime)
  if redis.call('PTTL', key) < lifetime then
    redis.call('PEXPIRE', key, lifetime)
  end
end
