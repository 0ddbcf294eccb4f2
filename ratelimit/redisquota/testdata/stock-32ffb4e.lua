-- One operation on a stock. docs/quotas.md gives the stored format.
-- The reply is the sale's id, the units left and a letter for each cost, or nil
-- if there is no count to trust.

local key, operation, caller, durable, sale, units = KEYS[1], ARGV[1], 'by:' .. ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local stock = redis.call('HMGET', key, 'sale', 'left', 'server', caller)

-- A server that restarted from a snapshot, or a promoted replica, may have
-- missed sales. Its run id gives it away.
local server = durable == '1' and '' or string.match(redis.call('INFO', 'server'), 'run_id:(%x+)')
if not stock[1] or server ~= '' and stock[3] ~= '' and stock[3] ~= server then
  if operation ~= 'open' then
    return false
  end
  redis.call('DEL', key)
  redis.call('HSET', key, 'sale', sale, 'left', units, 'server', server)
  return { sale, units, '' }
end

local left, verdicts = tonumber(stock[2]), ''
if operation == 'add' and not stock[4] then
  left = math.max(left + units, 0)
  redis.call('HSET', key, 'left', left, caller, '')
elseif operation == 'sell' then
  local seq, lastSeq, lastVerdicts = ARGV[6], string.match(stock[4] or '0 ', '(%d+) (%a*)')
  if tonumber(seq) <= tonumber(lastSeq) then
    return { stock[1], stock[2], lastVerdicts }
  end
  if sale == stock[1] then
    left = left + units -- refunds
  end
  for i = 7, #ARGV do
    local granted = left >= tonumber(ARGV[i])
    if granted then left = left - ARGV[i] end
    verdicts = verdicts .. (granted and 'y' or 'n')
  end
  redis.call('HSET', key, 'left', left, caller, seq .. ' ' .. verdicts)
end
return { stock[1], string.format('%d', left), verdicts }
