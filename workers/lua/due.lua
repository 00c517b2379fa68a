-- How many episodes could be claimed now, on each of the routes in ARGV.
local stopped = redis.call('HEXISTS', run, 'stop') == 1
local counts = {}
for i, route in ipairs(ARGV) do
  counts[i] = stopped and 0 or redis.call('ZCOUNT', prefix .. 'ready:' .. route, '-inf', now)
end
return counts
