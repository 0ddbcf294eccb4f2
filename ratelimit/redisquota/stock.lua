-- One operation on a stock. docs/quotas.md gives the stored format.
--
-- The reply is the sale's id, the units left and a letter for each cost; or
-- nil if the count is gone or known to be wrong; or the fields of a doubt (see
-- trust.go) if another server's word is needed. A Durable stock runs without
-- history.lua. stock.go defines durable.

local key, operation, caller, vouched, sale, units = KEYS[1], ARGV[1], 'by:' .. ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local stock = redis.call('HMGET', key, 'sale', 'left', 'server', 'history', caller)
local server, history = stock[3], stock[4] or ''

local function stamp() redis.call('HSET', key, 'server', runID(), 'history', newHistory()) end

if not durable and not master then
  return redis.error_reply('READONLY the stock is on a replica')
end
local gone = not stock[1] or server == 'lost'
if not gone and not durable and server ~= '' and idOf(history) ~= id then
  local doubt = { 'elsewhere', stock[1], server, history, id }
  if history == '' and server == runID() then
    doubt[1] = (promoted or string.find(received(), '[^0]')) and 'unstamped' or 'unstamped, never a replica'
  end
  if operation == 'resume' or vouched == table.concat(doubt, ' ') or history ~= '' and unbroken(server, history) then
    stamp()
  elseif operation == 'replace' then
    gone = true
  else
    return doubt
  end
end

if gone then
  if operation ~= 'open' and operation ~= 'replace' then
    return false
  end
  redis.call('DEL', key)
  redis.call('HSET', key, 'sale', sale, 'left', units, 'server', '')
  if not durable then stamp() end
  return { sale, units, '' }
end

local left, verdicts = tonumber(stock[2]), ''
if operation == 'add' and not stock[5] then
  left = math.max(left + units, 0)
  redis.call('HSET', key, 'left', left, caller, '')
elseif operation == 'sell' then
  local seq, lastSold = ARGV[6], tonumber(ARGV[7])
  local lastSeq, lastVerdicts, refunded = string.match(stock[5] or '0  0', '(%d+) (%a*) (%d+)')
  if tonumber(seq) <= tonumber(lastSeq) then
    return { stock[1], stock[2], lastVerdicts }
  end
  if sale == stock[1] then
    if lastSold > tonumber(lastSeq) then -- the node made a sale that this copy lacks
      redis.call('HSET', key, 'server', 'lost')
      return false
    end
    left, refunded = left + units - refunded, units
  end
  for i = 8, #ARGV do
    local granted = left >= tonumber(ARGV[i])
    if granted then left = left - ARGV[i] end
    verdicts = verdicts .. (granted and 'y' or 'n')
  end
  redis.call('HSET', key, 'left', left, caller, seq .. ' ' .. verdicts .. ' ' .. refunded)
end
return { stock[1], string.format('%d', left), verdicts }
