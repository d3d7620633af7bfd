"""Number formats that all tables and reports share."""

import math


def format_percent(fraction: float | None) -> str:
    """Format a fraction in percent, without the % sign. None gives an empty string, and NaN a dash."""
    if fraction is None:
        return ""
    # Round first, so that values that differ only by floating-point error give the same text.
    return format_decimal(round(100 * float(fraction), 8), 1)


def format_decimal(value: float, digits: int) -> str:
    """Format `value` with `digits` decimals. NaN gives a dash, and zero has no sign."""
    return "–" if math.isnan(value) else f"{value:z.{digits}f}"


def format_difference(fraction: float) -> str:
    """Format a difference in percentage points, with a sign unless it rounds to zero."""
    text = format_percent(fraction)
    return f"+{text}" if fraction > 0 and text != "0.0" else text


def format_mean_std(mean: float, std: float) -> str:
    """Format "mean ± std" in percent. Omit `std` if it is NaN or rounds to zero."""
    if format_percent(std) in ("0.0", "–"):
        return format_percent(mean)
    return f"{format_percent(mean)} ± {format_percent(std)}"


def format_interval(low: float, high: float) -> str:
    return f"{format_percent(low)} to {format_percent(high)}"


def format_p_value(p_value: float) -> str:
    """Format `p_value` with three decimals, but never round it up to 0.050."""
    if p_value < 0.001:
        return "<0.001"
    if 0.0495 <= p_value < 0.05:
        return "<0.050"
    return format_decimal(p_value, 3)
