-- Extend a worker's leases, and take back everyone's expired ones. ARGV: seconds, then tokens.
local MOST_LOST = 3
local leases, seconds = prefix .. 'leases', tonumber(ARGV[1])
for i = 2, #ARGV do redis.call('ZADD', leases, 'XX', now + seconds, ARGV[i]) end

-- After a silence it may be Redis that was away: give the other workers time to renew too.
if now - number(run, 'renewed_at') > seconds / 2 then
  redis.call('HSET', run, 'reap_after', now + seconds / 2)
end
redis.call('HSET', run, 'renewed_at', now)
if now < number(run, 'reap_after') then return end

for _, token in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', now)) do
  local episode = surrender(token)
  if redis.call('HINCRBY', episode_hash(episode), 'lost', 1) >= MOST_LOST then
    end_in_error(episode, 'its worker died ' .. MOST_LOST .. ' times')
  else
    place(episode, 0)
  end
end
