"""Durations as people write them: 500ms, 10m, 1h30m, 30d."""

import re

from penchant.errors import Invalid

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PART = r"(\d+(?:\.\d+)?)\s*(ms|[wdhms])\s*"


def parse_duration(text: str) -> float:
    """The seconds in `text`."""
    spelling = text.strip().lower()
    if not re.fullmatch(f"(?:{_PART})+", spelling):
        raise Invalid(f"{text!r} is not a duration; write one like 30s, 10m, 1h30m or 2d")
    return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_PART, spelling))


def parse_window(text: str) -> float:
    """The seconds that an impression waits for its clicks, or 0 for 'off'."""
    if text.strip().lower() in ("off", "0"):
        return 0.0
    seconds = parse_duration(text)
    if not 0.1 <= seconds <= 30 * _SECONDS["d"]:
        raise Invalid(f"a window is from 100ms to 30d, or 'off'; not {text!r}")
    return seconds


def format_duration(seconds: float) -> str:
    """`seconds` in the largest unit that gives a whole number."""
    for unit in "dhm":
        if seconds >= _SECONDS[unit] and seconds % _SECONDS[unit] == 0:
            return f"{seconds / _SECONDS[unit]:.0f}{unit}"
    return f"{seconds:.15g}s"
