"""Readers of BIDS directories with fMRIPrep output."""
