"""Nested cross-validation, region scoring, statistics and results."""
