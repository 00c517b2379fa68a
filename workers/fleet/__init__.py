"""Runs stages on many workers: the ledger in Redis, and the processes that serve it."""
