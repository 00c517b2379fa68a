-- Take back the leases of a process that is known to have died. ARGV: how its tokens begin.
for _, token in ipairs(redis.call('HKEYS', prefix .. 'holders')) do
  if token:sub(1, #ARGV[1]) == ARGV[1] then lose(token) end
end
