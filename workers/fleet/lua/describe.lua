-- Create a run, or say what it has grown to. It comes without shared.lua, which needs the run.
-- ARGV: fields of the run's hash, and parts of its plan, each as a JSON object.
redis.call('DEL', KEYS[1] .. 'nothing') -- so that a full Redis takes it
for i, key in ipairs({'run', 'plan'}) do
  for field, value in pairs(cjson.decode(ARGV[i])) do redis.call('HSET', KEYS[1] .. key, field, value) end
end
