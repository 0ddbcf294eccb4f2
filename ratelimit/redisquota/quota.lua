-- One node's request to a quota. docs/quotas.md gives the stored format.
--
-- The quota is a token bucket. A busy node leases a fraction of its refill, the
-- drip, and the rest stays here for nodes that ask call by call. Each node also
-- holds a claim: the fraction that it may use if it loses touch. Drips add up to
-- at most 1, and so do claims, because a node gets only what the others leave.

local CLAIM_LINGERS = 3 -- seconds that a claim outlives a lease; claimLingers in lease.go
local RECORD_LINGERS = 30 -- seconds that a reply is kept; longer than a client retries
local TRUCE = 1.5 -- seconds for every node to reconnect; go-redis redials each second
local STATE, RECORD = '<ddddddddd', '<ddddd'
local min, max = math.min, math.max

-- Reports whether Redis has evicted keys and may again. An ACL can deny INFO.
local function evicts()
  local memory = redis.pcall('INFO', 'memory')
  return type(memory) == 'string' and not string.find(memory, 'maxmemory_policy:noeviction', 1, true) and
    string.find(redis.call('INFO', 'stats'), '\nevicted_keys:[1-9]')
end

local key, node, request = KEYS[1], ARGV[1], ARGV[2]
local seq, rate, burst, demand, cost, gap, want, spare, most, had, seenAt, seenLeft, audit, nextCost =
  struct.unpack('<ddddddddddddd', request)

local stored = redis.call('HMGET', key, '', node)
local myExpiry, myDemand, myClaim, myDrip = 0, 0, 0, 0
if stored[2] then
  local lastSeq, replyAt
  lastSeq, myExpiry, myDemand, myClaim, myDrip, replyAt = struct.unpack(RECORD, stored[2])
  if seq <= lastSeq then
    return string.sub(stored[2], replyAt)
  end
end

local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local tokens, at, swept, resumed, truce, nodes, demands, claims, drips = burst, now, 0, now, 0, 0, 0, 0, 0
local born = now -- since when the bucket is known to have missed nothing
if stored[1] then
  local rest
  tokens, at, swept, resumed, truce, nodes, demands, claims, drips, rest = struct.unpack(STATE, stored[1])
  born = at < seenAt and now or rest <= #stored[1] and struct.unpack('<d', stored[1], rest) or 0
end
-- Up to a hundred nodes, the fleet renews 50 times a second in all.
local interval = min(max(nodes / 50, 0.1), 2)
local term = 2 * interval + 0.05
if now - at > term or now < at then
  resumed, truce = now, 0
end

-- After an outage, the first node back must not be given what the others are
-- still using. During the truce each keeps what it had, and nothing refills.
-- A quota that would not yield one call in that time needs none.
if had > 0 and myExpiry < now and now < resumed + TRUCE and truce == 0 and rate * TRUCE >= cost then
  truce = resumed + TRUCE
  if not stored[1] then tokens = min(tokens, seenLeft) end
end
local refilled = rate * max(now - max(at, truce), 0)
tokens = tokens + refilled * max(1 - drips, 0)

-- The totals cover the records that were current at the last sweep.
local sweeping = now >= swept + interval or now < swept
if sweeping then
  nodes, demands, claims, drips = 0, 0, 0, 0
  local fields = redis.call('HGETALL', key)
  for i = 1, #fields, 2 do
    if fields[i] ~= '' then
      local _, expiry, itsDemand, claim, drip = struct.unpack(RECORD, fields[i + 1])
      if expiry > now then
        nodes, demands, drips = nodes + 1, demands + itsDemand, drips + drip
      elseif expiry > swept then
        tokens = tokens + drip * rate * max(now - max(expiry, truce), 0)
      end
      if expiry + CLAIM_LINGERS > now then
        claims = claims + claim
      elseif expiry + RECORD_LINGERS < now then
        redis.call('HDEL', key, fields[i])
      end
    end
  end
  swept = now
end
if myExpiry > swept then
  nodes, demands, drips = nodes - 1, max(demands - myDemand, 0), drips - myDrip
end
if myExpiry + CLAIM_LINGERS > swept then
  claims = claims - myClaim
end
-- A bucket that was evicted, or came back from an older copy, has no more than
-- this node last saw in it and what has been added since.
if seenAt > 0 and (born > seenAt or at < seenAt) then
  tokens = min(tokens, seenLeft + rate * max(now - seenAt, 0))
end
tokens = min(tokens + spare, burst)

nodes, demands = nodes + 1, demands + demand
local fair = demand / demands
local claim, drip = max(min(fair, most, 1 - claims), 0), 0
-- A share too thin to yield whole calls would only strand fractions of them.
local leased = want > 0 and fair * rate * term >= 2 * cost
if now < truce then
  claim, drip = had, had
elseif leased then
  drip = max(min(fair, 1 - drips), 0)
end
claims, drips = claims + claim, drips + drip

-- Under overload, half of the bucket is for the nodes that have no drip.
local reserve = (drip > 0 and demands > rate and drips < 0.99) and burst / 2 or 0
local verdicts, short, extra = {}, false, 0
while now >= truce and nextCost <= #request do
  local asked
  asked, nextCost = struct.unpack('<d', request, nextCost)
  local granted = tokens - reserve >= asked - 1e-9
  if granted then tokens = tokens - asked else short = true end
  verdicts[#verdicts + 1] = granted and 'y' or 'n'
end
if leased and now >= truce then
  extra = max(min(want, tokens - reserve), 0)
  tokens, short = tokens - extra, short or extra < want
end

-- A node that came away short pauses, and for less long if more is on its way.
local pause = 0
if short then
  pause = (leased and drip > fair / 2 and demands > 0.8 * rate) and interval or interval / 4
end
local life = max(term, min(3 * gap, 10))
-- A node that has just joined finds every claim taken. A twentieth of its due
-- keeps it going, and keeps the fleet within 105%.
local reply = struct.pack('<ddddddddddd', now < truce and 1 or 0, leased and 1 or 0, max(claim, min(fair / 20, most)),
  drip, extra, tokens, interval, life, pause, now, audit > 0 and evicts() and 1 or 0) .. table.concat(verdicts)
redis.call('HSET', key,
  '', struct.pack(STATE, tokens, now, swept, resumed, truce, nodes, demands, claims, drips) .. struct.pack('<d', born),
  node, struct.pack(RECORD, seq, now + life, demand, claim, drip) .. reply)
if sweeping then
  redis.call('EXPIRE', key, math.ceil(min(burst / rate, 1e9) + RECORD_LINGERS))
end
return reply
