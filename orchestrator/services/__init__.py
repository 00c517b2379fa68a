"""What a run needs around it: Redis, workers and a sandbox, private or shared."""
