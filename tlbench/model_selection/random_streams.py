"""The independent random streams from which folds are drawn."""

from enum import IntEnum

import numpy as np


class RandomStream(IntEnum):
    """The purpose of a random stream. The values are part of the seed, so changing one changes the folds."""

    OUTER_FOLDS = 0
    INNER_SPLITS = 1
    TRAINING_SUBSET = 2
    TRIMMING = 3

    def create_rng(self, seed: int, *keys: int) -> np.random.Generator:
        """Return a generator that depends only on this stream, `seed` and `keys`, such as a fold's index."""
        return np.random.default_rng([seed, self.value, *keys])
