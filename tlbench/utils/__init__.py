"""General helpers that any package may import: formatting, files, hashing and resource limits."""
