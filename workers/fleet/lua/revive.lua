-- Let episodes that ended in error go on from where they stopped. ARGV: episode, route, step.
for i = 1, #ARGV, 3 do
  local hash = episode_hash(ARGV[i])
  if redis.call('HDEL', hash, 'error') == 1 then
    clear_setbacks(ARGV[i])
    redis.call('HSET', hash, 'route', ARGV[i + 1], 'step', ARGV[i + 2])
    redis.call('ZREM', prefix .. 'ended', ARGV[i])
    redis.call('LPUSH', prefix .. 'new', ARGV[i])
    add('ended:error', -1)
  end
end
admit()
