"""The first-level GLM that turns BIDS and BrainVoyager runs into z-maps."""
