"""Runs and comparisons for people: as a page that works offline, a spreadsheet or a table."""
