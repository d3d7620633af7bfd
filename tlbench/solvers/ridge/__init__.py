"""Regularised least-squares solvers."""
