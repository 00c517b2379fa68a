-- Let no more stages be claimed. ARGV: why, service, cause.
even_if_full()
stop(ARGV[1], ARGV[2], ARGV[3])
