"""Task files: their formats, the shapes of their rows, and the set that they make."""
