-- End an episode in error. But a service that refuses several in a row is refusing the run, and
-- the run stops; so does one refusal that points at the set-up, before any answer.
-- ARGV: token, cause, service or '', points at the set-up (1 or 0).
local MOST_REFUSALS = 5
local cause, service = ARGV[2], ARGV[3]
local episode = surrender(ARGV[1])
if not episode then return nudges end

local most = (ARGV[4] == '1' and not run['answered:' .. service]) and 1 or MOST_REFUSALS
if service ~= '' then add('refusals', 1) end
if service ~= '' and run.refusals >= most then
  stop('misconfigured', service, cause)
  place(episode, 0)
else
  end_in_error(episode, cause)
end
return nudges
