"""Questions with a short answer."""
