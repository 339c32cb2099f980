"""Whether a version would refuse requests that the released one answers today."""

from collections.abc import Sequence

from penchant.errors import BreaksCallers, Unreadable
from penchant.model.model import Scorer
from penchant.registry.lines import scorer_of
from penchant.registry.records import Release
from penchant.registry.registry import Registry


def breakages(registry: Registry, name: str, release: Release, candidate: Scorer) -> list[str]:
    """What would fail if `candidate` answered the callers of `release`, each as a clause."""
    if not release.arms:
        return []
    try:
        live = scorer_of(registry, name, release.arms[0])
    except Unreadable:
        return []  # Another version is then the cure, and must not be refused.
    own = {*candidate.categories, *release.added_categories}
    found = []
    if missing := [category for category in live.categories if category not in own]:
        found.append(f"it lacks the category {_listed(missing)}, which callers may ask for")
    if refused := candidate.encoder.would_refuse(live.encoder):
        found.append(f"it takes {_listed(refused)} as a number, where callers send text")
    if candidate.spec.softmax and not live.spec.softmax:
        found.append("it is a softmax, so it refuses labels with no positive or with several")
    return found


def refuse_if_any(found: Sequence[str], version: int) -> None:
    if found:
        raise BreaksCallers(
            f"version {version} could refuse today's requests: {'; '.join(found)}. "
            "Change the callers first, and then force it (--force)",
            "version",
        )


def _listed(names: list[str]) -> str:
    return repr(names[0]) + (f" and {len(names) - 1} more" if names[1:] else "")
