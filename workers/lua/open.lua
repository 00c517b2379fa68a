-- Start or resume a run. ARGV: format, settings, concurrency, epoch, then counters as
-- name, value, which only count if Redis has not seen the run before.
local format = redis.call('HGET', run, 'format')
if format and format ~= ARGV[1] then return format end
redis.call('HSET', run, 'format', ARGV[1], 'settings', ARGV[2], 'concurrency', ARGV[3],
  'epoch', ARGV[4], 'opened_at', now, 'refusals', 0)
redis.call('HDEL', run, 'stop')
for i = 5, #ARGV, 2 do redis.call('HSETNX', run, ARGV[i], ARGV[i + 1]) end
admit()
return ARGV[1]
