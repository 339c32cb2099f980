"""Terms in words, for people: `city = Paris`, `32 ≤ age < 45.25`."""

import math
import re

from penchant.model.columns import COUNT, KIND, NUMBER
from penchant.model.forest import LEAVES
from penchant.model.hashing import key_of
from penchant.model.model import Scorer, Term
from penchant.model.paths import Among, Between
from penchant.model.spec import cross_name
from penchant.model.table import MISSING

_PLAIN = re.compile(r"""(?![ '"])[^=<>≤&]+(?<! )""")
_CROSS_MEMBER = re.compile(r"((?:\\.|[^\\*])*)\*", re.DOTALL)
_HALF_OCTAVE = re.compile(r"([+-])h(-[0-9]{1,4}|[0-9]{1,3})")
_BETWEEN_EDGES = re.compile(r"q([0-9]{1,9})")
_TOKENS_SHOWN = 6


def describe(model: Scorer, term: Term) -> str:
    """The condition that a term stands for, or just the name for a number's own weight."""
    name, token = term
    if token is None:
        return quoted(name)
    if name == LEAVES and (path := model.paths.to(token)):
        return " & ".join(map(_condition, path))
    for members in model.spec.crosses:
        if cross_name(members) == name and len(tokens := _crossed(token)) == len(members):
            return " & ".join(describe(model, part) for part in zip(members, tokens, strict=True))
    features = model.encoder.table
    row = features.row(key_of(name))
    if row != MISSING and (features.data[row, KIND] == NUMBER or features.data[row, COUNT]):
        bins = declared.bins if (declared := model.spec.features.get(name)) else True
        if words := _range(quoted(name), token, bins if isinstance(bins, tuple) else ()):
            return words
    return f"{quoted(name)} = {quoted(token)}"


def quoted(text: str) -> str:
    """In quotes where it could be taken for a condition, or would drive a terminal."""
    return text if _PLAIN.fullmatch(text) and text.isprintable() else repr(text)


def _condition(condition: Among | Between) -> str:
    name = quoted(condition.feature)
    if isinstance(condition, Among):
        tokens = [quoted(token) for token in condition.tokens[:_TOKENS_SHOWN]]
        if len(condition.tokens) == 1:
            return f"{name} {'≠' if condition.negated else '='} {tokens[0]}"
        if more := len(condition.tokens) - len(tokens):
            tokens.append(f"and {more} more")
        return f"{name} {'not in' if condition.negated else 'in'} {{{', '.join(tokens)}}}"
    _, low, high, or_missing = condition
    if low >= high:
        return f"{name} is missing"
    if math.isinf(low) and math.isinf(high):
        return f"{name} is given"
    # LightGBM parts zero from its neighbours at ±1e-35.
    ends = tuple(0.0 if abs(end) < 1e-34 else end for end in (low, high))
    words = f"{name} {'<' if ends[1] == 0 > high else '≤'} {_edge(ends, 1)}"
    if math.isinf(high):
        words = f"{name} {'≥' if ends[0] == 0 > low else '>'} {_edge(ends, 0)}"
    elif ends[0] == ends[1]:
        words = f"{name} = 0"
    elif not math.isinf(low):
        words = f"{_edge(ends, 0)} {'≤' if ends[0] == 0 > low else '<'} {words}"
    return f"({words} or missing)" if or_missing else words


def _crossed(token: str) -> list[str]:
    members = _CROSS_MEMBER.findall(token + "*")
    return [re.sub(r"\\(.)", r"\1", member, flags=re.DOTALL) for member in members]


def _range(name: str, token: str, edges: tuple[float, ...]) -> str | None:
    """The inverse of the encoder's spelling of a bin."""
    if half_octave := _HALF_OCTAVE.fullmatch(token):
        near, far = (_rounded(2 ** ((int(half_octave[2]) + up) / 2)) for up in (0, 1))
        return f"{near} ≤ {name} < {far}" if half_octave[1] == "+" else f"-{far} < {name} ≤ -{near}"
    between = _BETWEEN_EDGES.fullmatch(token)
    if not (between and edges and (above := int(between[1])) <= len(edges)):
        return None
    if above == len(edges):
        return f"{name} > {_edge(edges, above - 1)}"
    upper = f"{name} ≤ {_edge(edges, above)}"
    return f"{_edge(edges, above - 1)} < {upper}" if above else upper


def _edge(edges: tuple[float, ...], place: int) -> str:
    """With enough digits to tell it from its neighbours."""
    near = edges[max(place - 1, 0) : place + 2]
    for digits in range(6, 18):
        if len({_rounded(edge, digits) for edge in near}) == len(near):
            break
    return _rounded(edges[place], digits)


def _rounded(number: float, digits: int = 4) -> str:
    return f"{number:.0f}" if 10**digits <= abs(number) < 1e15 else f"{number:.{digits}g}"
