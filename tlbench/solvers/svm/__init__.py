"""Support vector machine solvers."""
