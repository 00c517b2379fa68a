-- A service failed under a stage. Try again later, unless this has gone on too long: then stop
-- the run if the service answers nobody, or end the episode if it answers everybody else.
-- ARGV: token, service, cause, throttled (1 or 0), least delay, patience, jitter (0 to 1).
local MOST_STRIKES, LONGEST_BACKOFF = 8, 15
local service, cause, throttled = ARGV[2], ARGV[3], ARGV[4] == '1'
local episode = surrender(ARGV[1])
if not episode then return nudges end

local hash = episode_hash(episode)
if number(hash, 'failed_at') < number(run, 'opened_at') then
  redis.call('HSET', hash, 'tries', 0, 'failing_since', now)
end
local tries = redis.call('HINCRBY', hash, 'tries', 1)
local answered = number(run, 'answered:' .. service)
if tries > 1 and not throttled and answered > number(hash, 'failed_at') then
  redis.call('HINCRBY', hash, 'strikes', 1)
end
redis.call('HSET', hash, 'failed_at', now)
redis.call('HSET', run, 'trouble', cause)

local patience_left = ARGV[6] - (now - math.max(answered, number(hash, 'failing_since')))
local lasting = tries > 1 and patience_left <= 0
local strikes = number(hash, 'strikes')
local last_one = number(run, 'active') == 1 and redis.call('LLEN', prefix .. 'new') == 0
if strikes >= MOST_STRIKES or (lasting and strikes >= (last_one and 1 or 3)) then
  end_in_error(episode, cause)
elseif lasting then
  stop('outage', service, cause)
  place(episode, 0)
else
  local backoff = math.min(2 ^ (tries - 2), LONGEST_BACKOFF) * (0.75 + ARGV[7] / 2)
  place(episode, math.max(math.min(backoff, patience_left), tonumber(ARGV[5]), 0.1))
  if not throttled then
    redis.call('SADD', prefix .. 'struggling', episode)
    admit()
  end
end
return nudges
