"""An arm that refuses much of what it is given. A shadow would otherwise look healthy."""

from penchant.online.fold import Fold

_REMEMBERED = 1000  # Examples.
_FEWEST, _TELLING_SHARE = 10, 0.1


class RefusalWatch:
    def __init__(self) -> None:
        self._recent: dict[str, tuple[float, float]] = {}  # By line: given, and refused.

    def observe(self, line: str, given: int, refused: int) -> None:
        before, refused_before = self._recent.get(line, (0, 0))
        kept = min(max(_REMEMBERED - given, 0) / max(before, 1), 1)
        self._recent[line] = before * kept + given, refused_before * kept + refused

    def problem(self, fold: Fold) -> str | None:
        self._recent = {one.line: self._recent.get(one.line, (0, 0)) for one in fold.lines}
        for line in fold.lines:
            given, refused = self._recent[line.line]
            if refused >= max(_FEWEST, _TELLING_SHARE * given):
                return (
                    f"version {line.version} cannot learn {refused / given:.0%} of recent "
                    f"examples: {fold.refusals[line.line]}"
                )
        return None
