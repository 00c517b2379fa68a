-- Put in front of every script. KEYS[1] is the run's prefix, "mulligan:{RUN}:", and under it:
--
--   run            hash    format, settings, epoch, stop, counters, and `answered:<service>`
--   episode:<key>  hash    task, key, record, route, step, error, counts of setbacks, and the
--                          journal: one `call:<step>:<id>` for each reply
--   new            list    episodes not yet admitted
--   ready:<route>  zset    admitted episodes, by the time from which they may be claimed
--   leases         zset    tokens, by the time at which they expire
--   holders        hash    token -> episode; a token that is not here can move nothing
--   struggling     set     episodes whose stage has met a fault, and not yet got past it
--   ended          zset    episodes that await collection, by the time at which they ended
--
-- An episode is in exactly one of new, ready, holders and ended. A route is "<pool>/<stage>",
-- or "ended". A client may send any script twice, so each is idempotent. Time is Redis's own.

local prefix = KEYS[1]
local run = prefix .. 'run'
local clock = redis.call('TIME')
local now = tonumber(clock[1]) + tonumber(clock[2]) / 1e6
local nudges = {} -- the routes that gained work

local function episode_hash(episode)
  return prefix .. 'episode:' .. episode
end

local function number(hash, field)
  return tonumber(redis.call('HGET', hash, field) or 0)
end

-- Send an admitted episode on its route.
local function place(episode, delay)
  local route = redis.call('HGET', episode_hash(episode), 'route')
  if route == 'ended' then
    redis.call('ZADD', prefix .. 'ended', now, episode)
    redis.call('HINCRBY', run, 'active', -1)
  else
    redis.call('ZADD', prefix .. 'ready:' .. route, now + delay, episode)
    if delay == 0 then nudges[#nudges + 1] = route end
  end
end

-- A few struggling episodes give up their places: only others can show that the service is up.
local function admit()
  local spare = math.min(redis.call('SCARD', prefix .. 'struggling'), 4)
  while number(run, 'active') < number(run, 'concurrency') + spare do
    local episode = redis.call('LPOP', prefix .. 'new')
    if not episode then return end
    redis.call('HINCRBY', run, 'active', 1)
    place(episode, 0)
  end
end

-- End a lease, and return the episode that it held, if it still held one.
local function surrender(token)
  local episode = redis.call('HGET', prefix .. 'holders', token)
  redis.call('HDEL', prefix .. 'holders', token)
  redis.call('ZREM', prefix .. 'leases', token)
  return episode
end

local function end_in_error(episode, cause)
  redis.call('HSET', episode_hash(episode), 'route', 'ended', 'error', cause)
  redis.call('SREM', prefix .. 'struggling', episode)
  place(episode, 0)
  admit()
end

-- The first cause stands.
local function stop(why, service, cause)
  redis.call('HSETNX', run, 'stop', cjson.encode({why = why, service = service, cause = cause}))
end

