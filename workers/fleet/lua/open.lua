-- Start or resume a run. ARGV: epoch, its limits as JSON, and what it has spent as JSON.
local limits = cjson.decode(ARGV[2])
for _, name in ipairs({'concurrency', 'rpm', 'tpm', 'max_cost', 'max_tokens_total'}) do
  set(name, limits[name])
end
for name, spent in pairs(cjson.decode(ARGV[3])) do set(name, math.max(run[name] or 0, spent)) end
for _, name in ipairs({'stop', 'trouble', 'refusals', 'window'}) do set(name, nil) end
set('next_call', run.next_call and math.min(run.next_call, now + gap(mean('input_tokens'))))
set('epoch', ARGV[1])
set('opened_at', now)
admit()
