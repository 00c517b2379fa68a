-- Store a stage's outcome and pass the episode on. ARGV: token, record, route, step, pool.
local episode = surrender(ARGV[1])
if episode then
  local hash = episode_hash(episode)
  redis.call('HSET', hash, 'record', ARGV[2], 'route', ARGV[3], 'step', ARGV[4])
  redis.call('HDEL', hash, 'tries', 'strikes', 'failing_since', 'failed_at', 'lost')
  redis.call('HSET', run, 'answered:' .. ARGV[5], now)
  redis.call('HDEL', run, 'trouble')
  redis.call('SREM', prefix .. 'struggling', episode)
  place(episode, 0)
  admit()
end
return nudges
