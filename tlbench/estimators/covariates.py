"""Numeric encoding of a table of covariates."""

from typing import Any

import pandas as pd
from sklearn.utils.validation import check_array

from tlbench.exceptions import InputError
from tlbench.solvers.groups import encode_sparse_one_hot, stack_columns


def _to_dataframe(covariates: Any) -> pd.DataFrame:
    return pd.DataFrame(covariates).infer_objects()


class CovariateEncoder:
    """An encoder that passes numeric columns through, and one-hot encodes text and categorical columns."""

    def __init__(self, covariates: Any) -> None:
        table = _to_dataframe(covariates)
        self._columns = table.columns
        self._levels_by_column_index = {
            column_index: table.iloc[:, column_index].dropna().unique().tolist()
            for column_index, dtype in enumerate(table.dtypes)
            if not pd.api.types.is_numeric_dtype(dtype)
        }

    def encode_table(self, covariates: Any, row_count: int) -> Any:
        """Return the matrix (row_count, n_encoded), which is sparse if it is large. An unseen level is all zeros."""
        table = _to_dataframe(covariates)
        expected_shape = (row_count, len(self._columns))
        if table.shape != expected_shape:
            raise InputError(f"`covariates` must have shape {expected_shape}, not {table.shape}.")
        missing_count = table.isna().to_numpy().sum()
        if missing_count:
            raise InputError(f"`covariates` has missing values: {missing_count} of {table.size}.")
        if not table.columns.equals(self._columns) and set(table.columns) == set(self._columns):
            table = table[self._columns]

        numeric_table = table
        if self._levels_by_column_index:
            numeric_table = table.drop(columns=table.columns[list(self._levels_by_column_index)])
        blocks = [check_array(numeric_table.to_numpy(float), ensure_min_features=0, input_name="covariates")]
        for column_index, levels in self._levels_by_column_index.items():
            codes = pd.Index(levels, object).get_indexer(table.iloc[:, column_index].astype(object))
            blocks.append(encode_sparse_one_hot(codes, len(levels)))
        return stack_columns(blocks)
