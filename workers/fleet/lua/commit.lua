-- Store a stage's outcome and pass the episode on. ARGV: token, record, route, step, pool.
local episode = surrender(ARGV[1])
if episode then
  local hash = episode_hash(episode)
  redis.call('HSET', hash, 'record', ARGV[2], 'route', ARGV[3], 'step', ARGV[4])
  clear_setbacks(episode)
  if ARGV[5] == 'sandbox' then set('answered:sandbox', now) end
  set('trouble', nil)
  place(episode, 0)
  if ARGV[3] == 'ended' then admit() end
end
return nudges
