"""The interface of methods and steps, pipelines, and the built-in methods."""
