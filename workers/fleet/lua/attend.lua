-- The collecting command says that it lives, or that it leaves. ARGV: its ticket, its folder's mark
-- and place, and whether it leaves (1 or 0). Returns where the folder is that has taken over, or ''.
if is_superseded(ARGV[1]) then return run.folder_path end
is_full()
if run.ticket ~= tonumber(ARGV[1]) then -- Redis has gone back to an older state
  set('ticket', ARGV[1])
  set('folder', ARGV[2])
  set('folder_path', ARGV[3])
end
set('attended_at', ARGV[4] == '0' and now or nil)
return ''
