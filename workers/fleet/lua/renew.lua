-- Extend a worker's leases, and take back everyone's expired ones.
-- ARGV: seconds, the fleet's slots, whether Redis is nearly full (1 or 0), the worker's report of
-- its spending, then tokens.
is_full()
count_report(ARGV[4])
local leases, seconds = prefix .. 'leases', tonumber(ARGV[1])
for i = 5, #ARGV do redis.call('ZADD', leases, 'XX', now + seconds, ARGV[i]) end

-- After a silence it may be Redis that was away: give the other workers time to renew too.
if now - (run.renewed_at or 0) > seconds / 2 then set('reap_after', now + seconds / 2) end
set('renewed_at', now)
if now >= run.reap_after then
  for _, token in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', now)) do lose(token) end
end

set('fleet_slots', tonumber(ARGV[2]))
set('crowded', ARGV[3] == '1' and 1 or nil)
admit()
