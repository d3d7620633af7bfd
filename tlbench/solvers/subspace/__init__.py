"""Subspace alignment solvers."""
