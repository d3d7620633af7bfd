"""Column names of the fold and trial tables. Importing this module does not import Optuna."""

PARAMETER_PREFIX = "param_"
