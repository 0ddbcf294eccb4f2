-- Says what has become of the server that last held a stock, if this is that one.
-- ARGV: its run id, its history, and the replication id of the present holder.

local server, history, holder = ARGV[1], ARGV[2], ARGV[3]
-- A replica keeps its earlier id only if it needed no full resync, which shows
-- that its new master already had all its writes.
if not master and id == holder and previousID == idOf(history) and server == runID() then
  return 'follows'
end
return unbroken(server, history) and 'unbroken' or ''
