"""The `Loader` of each file format.

The registry imports every loader on startup, so they import slow libraries (nibabel, pydantic) only inside `load`.
"""
