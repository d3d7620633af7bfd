"""Readers of volumes, surfaces, masks and atlases."""
