"""The commands of the Python API, each from a config to a result."""
