"""A run, or a comparison, as one HTML file that works offline; and a run as a spreadsheet."""
