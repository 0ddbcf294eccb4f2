-- Tells whether a server still has every write that it made.
--
-- A master gets a new replication id whenever it starts or is promoted, so while
-- the id stays the same nothing was lost. The run id alone is no proof: it outlives
-- a turn as a replica, which may replace all the data with an older copy.

local replication = redis.pcall('INFO', 'replication')
if type(replication) ~= 'string' then
  return redis.error_reply('NOPERM a stock needs the INFO command, to notice a Redis that has lost sales. ' ..
    'Allow it with ACL SETUSER <user> +info or, if Redis never loses a write, set StockConfig.Durable')
end

local function field(text, name) return string.match(text, '\n' .. name .. ':(%w+)') or '' end
local master = field(replication, 'role') == 'master'
local id, previousID = field(replication, 'master_replid'), field(replication, 'master_replid2')
local promoted = string.find(previousID, '[^0]')

local function runID() return field(redis.call('INFO', 'server'), 'run_id') end
-- The bytes that the server has taken from a master. It is empty before Redis 7.
local function received() return field(redis.call('INFO', 'stats'), 'total_net_repl_input_bytes') end

-- A history is the id, the bytes received, and the time, which tells two apart.
local function newHistory() return id .. ' ' .. received() .. ' ' .. table.concat(redis.call('TIME'), '.') end
local function idOf(history) return string.match(history, '^%x*') end

-- Reports whether this server wrote the history, and has copied no other since.
-- The id also changes when a first replica comes, and an hour after the last goes.
local function unbroken(server, history)
  return master and (idOf(history) == id or server == runID() and
    (not promoted or previousID == idOf(history)) and string.match(history, ' (%d*) ') == received())
end

