"""Datasets, their tasks, targets and study designs, and the validation of user input."""
