-- May this lease call a model? ARGV: token, the prompt's tokens at a guess. Returns the seconds
-- after which to ask again; 0 for yes, and -1 for no.
local token, permits = ARGV[1], prefix .. 'permits'
local episode = redis.call('HGET', prefix .. 'holders', token)
-- No call starts while Redis would refuse its reply.
if is_full() and episode ~= may_go_on_while_full() then return '-1' end
if run.max_cost and run.cost >= run.max_cost then
  stop('budget', 'max_cost', 'the cost has reached --max-cost')
elseif run.max_tokens_total and run.input_tokens + run.output_tokens >= run.max_tokens_total then
  stop('budget', 'max_tokens_total', 'the tokens have reached --max-tokens-total')
end
if run.stop or not episode then return '-1' end
if now < (run.paused_until or 0) then
  redis.call('HDEL', permits, token)
  return tostring(run.paused_until - now)
end
if not (run.rpm or run.tpm) then return '0' end

local permit = redis.call('HGET', permits, token)
local start = permit and cjson.decode(permit)[1] or math.max(now, run.next_call or 0)
if not permit and start - now <= HORIZON then
  local seconds = gap(math.max(tonumber(ARGV[2]), mean('input_tokens')) + mean('output_tokens'))
  redis.call('HSET', permits, token, cjson.encode({start, seconds}))
  set('last_call', start)
  set('next_call', start + seconds)
end
return tostring(start - now > 0.001 and start - now or 0)
