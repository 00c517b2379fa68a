"""Reads rows from the files that people really have: JSON, tables, YAML and Parquet."""
