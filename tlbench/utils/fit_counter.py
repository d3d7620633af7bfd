"""The number of models that this process has fitted, for progress reports within a long fold."""

_fit_count = 0


def add_fit_count(count: int) -> None:
    global _fit_count
    _fit_count += count


def get_fit_count() -> int:
    return _fit_count
