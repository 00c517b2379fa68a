-- Make a folder the one that collects the run. ARGV: its mark; where it is; how many solved, failed
-- and error it holds; whether it runs again what it lacks (1 or 0); whether it takes over (1 or 0).
-- Returns its ticket; or else why not, where the other folder is, and when that was last heard of.
local SILENT_SECONDS = 10
local mark, path, held = ARGV[1], ARGV[2], {solved = ARGV[3], failed = ARGV[4], error = ARGV[5]}
local function gone(outcome)
  return (run['collected:' .. outcome] or 0) + (run['elsewhere:' .. outcome] or 0)
end

if run.folder and ARGV[7] == '0' then
  local why
  if run.folder ~= mark and gone('solved') + gone('failed') + gone('error') > 0 then
    why = 'other'
  elseif run.folder_path ~= path then
    -- Errors are left out, since they leave a folder when they are tried again.
    if held.solved + held.failed < (run['collected:solved'] or 0) + (run['collected:failed'] or 0) then
      why = 'behind'
    elseif now - (run.attended_at or 0) < SILENT_SECONDS then
      why = 'live'
    end
  end
  if why then return {why, run.folder_path, tostring(run.attended_at)} end
end

even_if_full()
for outcome, count in pairs(held) do
  local here = math.min(count, gone(outcome))
  set('elsewhere:' .. outcome, ARGV[6] == '0' and gone(outcome) - here or nil)
  set('collected:' .. outcome, here)
end
set('folder', mark)
set('folder_path', path)
set('attended_at', now)
set('ticket', math.max(math.floor(now * 1000), (run.ticket or 0) + 1))
return run.ticket
