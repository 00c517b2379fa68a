-- Not a run's script. Uses each type of key and each form of name that a fleet does, and leaves
-- nothing behind. KEYS: one name of each form.
for _, key in ipairs(KEYS) do
  for _, write in ipairs({{'SET', 1}, {'HSET', 1, 1}, {'SADD', 1}, {'ZADD', 1, 1}, {'LPUSH', 1}}) do
    redis.call('DEL', key) -- first, so that a full Redis takes the rest
    redis.call(write[1], key, unpack(write, 2))
  end
  redis.call('DEL', key)
end
return redis.call('TIME')
