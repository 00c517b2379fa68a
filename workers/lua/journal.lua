-- Keep a reply. It needs no lease: one that arrives late was paid for all the same.
-- ARGV: episode, field, call, service, input tokens, output tokens, cost or ''.
local hash = episode_hash(ARGV[1])
if redis.call('EXISTS', hash) == 0 or redis.call('HSETNX', hash, ARGV[2], ARGV[3]) == 0 then
  return
end
redis.call('HSET', run, 'answered:' .. ARGV[4], now, 'refusals', 0)
redis.call('HINCRBY', run, 'calls', 1)
redis.call('HINCRBY', run, 'input_tokens', ARGV[5])
redis.call('HINCRBY', run, 'output_tokens', ARGV[6])
if ARGV[7] == '' then
  redis.call('HINCRBY', run, 'unpriced_calls', 1)
else
  redis.call('HINCRBYFLOAT', run, 'cost', ARGV[7])
end
