-- Make a folder the one that collects the run, unless another has taken results out already.
-- ARGV: its mark, and where it is. Returns where the collecting folder is, if it is another.
even_if_full()
local taken = (run['collected:solved'] or 0) + (run['collected:failed'] or 0) + (run['collected:error'] or 0)
if run.folder ~= ARGV[1] and taken > 0 then return run.folder_path end
set('folder', ARGV[1])
set('folder_path', ARGV[2])
