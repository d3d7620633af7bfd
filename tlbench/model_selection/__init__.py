"""Protocols, splitters, leakage guards, permutations and the Optuna search."""
