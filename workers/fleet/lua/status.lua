-- The run's hash, and the sizes of its parts, at one moment. A full Redis would refuse MULTI.
return {
  stored, redis.call('LLEN', prefix .. 'new'), size('active'),
  redis.call('HLEN', prefix .. 'holders'), redis.call('ZCARD', prefix .. 'ended'),
  was_full() and 1 or 0, redis.call('HGETALL', prefix .. 'spenders'),
}
