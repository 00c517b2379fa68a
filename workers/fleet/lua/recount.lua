-- Count again what Redis has forgotten. ARGV: what it had counted, as JSON.
local counted = cjson.decode(ARGV[1])
even_if_full()
if not run.epoch then set('account', counted.account) end
for spender, counters in pairs(counted.spenders) do count_spender(spender, counters) end
for name, total in pairs(counted.totals) do set(name, math.max(run[name] or 0, total)) end
