-- Lease the episode that has been ready longest. ARGV: route, token, seconds.
-- Returns the run's epoch, the episode's task and record, and this step's journal.
local ready, token = prefix .. 'ready:' .. ARGV[1], ARGV[2]
local episode = redis.call('HGET', prefix .. 'holders', token)
if not episode then
  if redis.call('HEXISTS', run, 'stop') == 1 then return false end
  episode = redis.call('ZRANGEBYSCORE', ready, '-inf', now, 'LIMIT', 0, 1)[1]
  if not episode then return false end
  redis.call('ZREM', ready, episode)
  redis.call('HSET', prefix .. 'holders', token, episode)
  redis.call('ZADD', prefix .. 'leases', now + ARGV[3], token)
end

local hash = episode_hash(episode)
local task, record, step = unpack(redis.call('HMGET', hash, 'task', 'record', 'step'))
local claim = {redis.call('HGET', run, 'epoch'), task, record}
local wanted = 'call:' .. step .. ':'
for _, field in ipairs(redis.call('HKEYS', hash)) do
  if field:sub(1, #wanted) == wanted then claim[#claim + 1] = redis.call('HGET', hash, field) end
end
return claim
