-- Give leases back, with no blame on their episodes. ARGV: tokens.
for _, token in ipairs(ARGV) do
  local episode = surrender(token)
  if episode then place(episode, 0) end
end
