"""How a long job tells of its progress."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

Show = Callable[[float], None]
Stage = Callable[[str], AbstractContextManager[Show]]
"""Names a stage of the work, and gives a function to call with the share that is done."""


def quietly(title: str) -> AbstractContextManager[Show]:
    return nullcontext(lambda share: None)
