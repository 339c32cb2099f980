import pytest

from penchant.durations import format_duration, parse_duration
from penchant.errors import Invalid


@pytest.mark.parametrize(
    ("text", "seconds", "spelling"),
    [
        ("500ms", 0.5, "0.5s"),
        (" 1H 30m", 5400, "90m"),
        ("2w", 1_209_600, "14d"),
        ("30d1s", 2_592_001, "2592001s"),
        ("700d1m", 60_480_060, "1008001m"),
    ],
)
def test_a_duration_is_spelled_so_that_it_reads_back(text, seconds, spelling):
    assert parse_duration(text) == parse_duration(spelling) == seconds
    assert format_duration(seconds) == spelling


@pytest.mark.parametrize("text", ["", "10", "-1d", "1y", "d"])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(Invalid, match="is not a duration"):
        parse_duration(text)
