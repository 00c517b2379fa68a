-- A service failed under a stage. Try again later, unless this has gone on too long: then stop
-- the run if the service answers nobody, or end the episode if it answers everybody else.
-- ARGV: token, service, cause, throttled (1 or 0), least delay, patience, jitter (0 to 1).
local MOST_STRIKES, LONGEST_BACKOFF = 8, 15
local service, cause, throttled, delay = ARGV[2], ARGV[3], ARGV[4] == '1', tonumber(ARGV[5])
local episode = surrender(ARGV[1])
if not episode then return nudges end

if throttled then
  -- The calls still in flight are as many as the provider is seen to take.
  set('window', math.max(math.min(run.window or math.huge, size('calling')), 1))
  set('throttled_at', now)
  set('paused_until', math.max(run.paused_until or 0, now + delay))
end

local hash = episode_hash(episode)
local function number(field)
  return tonumber(redis.call('HGET', hash, field) or 0)
end
if number('failed_at') < run.opened_at then
  redis.call('HSET', hash, 'tries', 0, 'failing_since', now)
end
local tries = redis.call('HINCRBY', hash, 'tries', 1)
local answered = run['answered:' .. service] or 0
if tries > 1 and not throttled and answered > number('failed_at') then
  redis.call('HINCRBY', hash, 'strikes', 1)
end
redis.call('HSET', hash, 'failed_at', now)
set('trouble', cause)

local patience_left = ARGV[6] - (now - math.max(answered, number('failing_since')))
-- A server that says when to come back is not down.
local lasting = tries > 1 and patience_left <= 0 and not (throttled and delay > 0 and answered > 0)
local strikes = number('strikes')
local last_one = size('active') == 1 and redis.call('LLEN', prefix .. 'new') == 0
if strikes >= MOST_STRIKES or (lasting and strikes >= (last_one and 1 or 3)) then
  end_in_error(episode, cause)
elseif lasting then
  stop('outage', service, cause)
  place(episode, 0)
else
  local backoff = math.min(2 ^ (tries - 2), LONGEST_BACKOFF) * (0.75 + ARGV[7] / 2)
  place(episode, math.max(math.min(backoff, patience_left), delay, 0.1))
  if not throttled then
    redis.call('SADD', prefix .. 'struggling', episode)
    admit()
  end
end
return nudges
