-- Keep a reply, and count it. It needs no lease: one that arrives late was paid for all the same.
-- ARGV: episode, field, call, service, input tokens, output tokens, cost or '', token, calls (0 for a tool),
-- whether the reply is of use (1 or 0).
even_if_full()
local hash = episode_hash(ARGV[1])
if redis.call('EXISTS', hash) == 1 then
  if redis.call('HSETNX', hash, ARGV[2], ARGV[3]) == 0 then return end
elseif not redis.call('SET', prefix .. 'late:' .. ARGV[2], 1, 'NX', 'EX', 3600) then
  return
end
-- A long stage that has got further is past its earlier setbacks.
if ARGV[10] == '1' and redis.call('HDEL', hash, 'tries', 'strikes', 'failed_at') > 0 then
  redis.call('SREM', prefix .. 'struggling', ARGV[1])
end
set('answered:' .. ARGV[4], now)
if ARGV[9] == '0' then return end
set('refusals', nil)
add('calls', 1)
add('input_tokens', ARGV[5])
add('output_tokens', ARGV[6])
if ARGV[7] ~= '' then
  add('cost', ARGV[7])
else
  add('unpriced_calls', 1)
  if run.max_cost then
    stop('misconfigured', 'price', 'a call had no known price, so --max-cost needs --price')
  end
end

-- The permit went by a guess at the tokens: settle the difference.
local permit = (run.rpm or run.tpm) and redis.call('HGET', prefix .. 'permits', ARGV[8])
if permit then
  redis.call('HDEL', prefix .. 'permits', ARGV[8])
  local owed = gap(ARGV[5] + ARGV[6]) - cjson.decode(permit)[2]
  set('next_call', math.max(run.next_call + owed, run.last_call + gap(0)))
end

-- After a 429, let in more calls with each round of replies, and faster the longer it goes well.
if run.window then
  local wider = run.window + math.min(1, (0.5 + (now - run.throttled_at) / 5) / run.window)
  set('window', wider < concurrency() and wider or nil)
end
