-- Add an episode that is not here yet. ARGV: episode, then its hash as field, value.
local hash = episode_hash(ARGV[1])
if redis.call('EXISTS', hash) == 0 then
  for i = 2, #ARGV, 2 do redis.call('HSET', hash, ARGV[i], ARGV[i + 1]) end
  redis.call('RPUSH', prefix .. 'new', ARGV[1])
  admit()
end
return nudges
