"""Code tasks: write a function, and pass its tests."""
