"""The episode: its records, loop and stages, and the workers that run them."""
