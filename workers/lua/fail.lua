-- End an episode in error. A service that refuses one after another and has never answered is
-- refusing the run's settings, and the run stops. ARGV: token, cause, service or ''.
local MOST_REFUSALS = 5
local cause, service = ARGV[2], ARGV[3]
local episode = surrender(ARGV[1])
if not episode then return nudges end

local suspect = service ~= '' and redis.call('HEXISTS', run, 'answered:' .. service) == 0
if suspect and redis.call('HINCRBY', run, 'refusals', 1) >= MOST_REFUSALS then
  stop('misconfigured', service, cause)
  place(episode, 0)
else
  end_in_error(episode, cause)
end
return nudges
