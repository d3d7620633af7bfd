"""Readers of CSV, TSV, Excel and Parquet tables."""
