"""Durations, as a spec writes them."""

import re

UNITS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}


def milliseconds(duration: str) -> int:
    """Measure a duration such as `90s`, `10m`, `24h`, `30d` or `2w`."""
    match = re.fullmatch(r"([1-9]\d{0,8}) ?([smhdw])", duration)
    if not match:
        raise ValueError(f"{duration!r} is not a duration such as '90s', '10m', '24h' or '30d'")
    return int(match[1]) * UNITS[match[2]]
