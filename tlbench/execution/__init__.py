"""Dask clusters, checkpoints and progress. Nothing here changes a number."""
