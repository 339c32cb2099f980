"""How kernels are compiled and cached, and the array types that they take.

In their inner loops an index is often made unsigned, which spares the test for a negative one.
"""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Indices = NDArray[np.int32]
Integers = NDArray[np.int64]
Keys = NDArray[np.uint64]
Tensors = dict[str, NDArray[Any]]

_Scalar = TypeVar("_Scalar", bound=np.generic)
_Function = TypeVar("_Function", bound=Callable[..., Any])


def plain(array: ArrayLike, dtype: type[_Scalar]) -> NDArray[_Scalar]:
    """The array as kernels are compiled for it. Any other layout would compile them again."""
    return np.require(array, dtype, ("C_CONTIGUOUS", "ALIGNED", "WRITEABLE"))


def _cache_folder() -> str:
    """numba sees a change only in a kernel's own file, so the folder is named after all of them."""
    here = Path(__file__).parent
    sources = [path.read_bytes() for path in sorted(here.glob("*.py"))]
    shared = b"".join(text for text in sources if re.search(rb"@(step|\w*kernel)|numba", text))
    shared += (here.parent / "limits.py").read_bytes()
    root = Path(numba.config.CACHE_DIR or here / "__pycache__")
    return str(root / f"kernels-{hashlib.sha256(shared).hexdigest()[:12]}")


_CACHE_FOLDER = _cache_folder()


def _compile(function: _Function, **options: Any) -> _Function:
    others, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE_FOLDER
    try:
        return cast(_Function, numba.njit(cache=True, error_model="numpy", **options)(function))
    finally:
        numba.config.CACHE_DIR = others


def kernel(function: _Function) -> _Function:
    """Compile without reference counts, which cost more than the maths. It cannot allocate."""
    return _compile(function, _nrt=False)


def step(function: _Function) -> _Function:
    """A kernel that is folded into its callers, since a call would copy every array's header."""
    return _compile(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def folded_kernel(function: _Function) -> _Function:
    """A step that Python can call too."""
    return _compile(function, _nrt=False, forceinline=True)


def long_kernel(function: _Function) -> _Function:
    """A kernel that lets other threads run meanwhile."""
    return _compile(function, _nrt=False, nogil=True)


def entry_point(compiled: _Function) -> _Function:
    """A kernel without numba's look at its arguments' types, which can outlast its work.

    Every call must give it the types of the first.
    """
    dispatcher: Any = compiled
    entry: Any = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        entry = entry or dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return entry(*arguments)

    return cast(_Function, call)
