"""The shared memory, as commands use it."""
