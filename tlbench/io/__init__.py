"""Readers and writers of users' files.

Each subpackage imports only those before it: `tabular`, `brainvoyager`, `images`, `glm`, `bids`, `loaders`.
"""
