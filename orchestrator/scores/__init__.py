"""Figures from results: of one run, and of runs side by side."""
