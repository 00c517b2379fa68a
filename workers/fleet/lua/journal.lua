-- Keep a reply, and count it. It needs no lease: one that arrives late was paid for all the same.
-- `cost` is '' if unknown, `calls` is 0 for a tool, and `of_use` is 0 for a reply that broke off.
local episode, field, call, service, tokens_in, tokens_out, cost, token, calls, of_use = unpack(ARGV)
even_if_full()
local hash = episode_hash(episode)
if redis.call('EXISTS', hash) == 1 then
  if redis.call('HSETNX', hash, field, call) == 0 then return end
elseif not redis.call('SET', prefix .. 'late:' .. field, 1, 'NX', 'EX', 3600) then
  return
end
-- A long stage that has got further is past its earlier setbacks.
if of_use == '1' and redis.call('HDEL', hash, 'tries', 'strikes', 'failed_at') > 0 then
  redis.call('SREM', prefix .. 'struggling', episode)
end
set('answered:' .. service, now)
if calls == '0' then return end
set('refusals', nil)
add('calls', 1)
add('input_tokens', tokens_in)
add('output_tokens', tokens_out)
if cost ~= '' then
  add('cost', cost)
else
  add('unpriced_calls', 1)
  if run.max_cost then
    stop('misconfigured', 'price', 'a call had no known price, so --max-cost needs --price')
  end
end

-- The permit went by a guess at the tokens: settle the difference.
local permit = (run.rpm or run.tpm) and redis.call('HGET', prefix .. 'permits', token)
if permit then
  redis.call('HDEL', prefix .. 'permits', token)
  local owed = gap(tokens_in + tokens_out) - cjson.decode(permit)[2]
  set('next_call', math.max(run.next_call + owed, run.last_call + gap(0)))
end

-- After a 429, let in more calls with each round of replies, and faster the longer it goes well.
if run.window then
  local wider = run.window + math.min(1, (0.5 + (now - run.throttled_at) / 5) / run.window)
  set('window', wider < concurrency() and wider or nil)
end
