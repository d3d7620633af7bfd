"""Numerical routines on plain arrays, shared by the estimators and the methods."""
