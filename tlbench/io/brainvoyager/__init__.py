"""Readers and writers of BrainVoyager's formats."""
