"""Named datasets, simulated or downloaded, and the registration of all built-in loaders."""
