"""Hook specifications, and the registry of methods, steps and loaders."""
