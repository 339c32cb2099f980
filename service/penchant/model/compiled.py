"""How kernels are compiled and cached, and the array types that they take.

In their inner loops an index is often made unsigned, which spares the test for a negative one.
"""

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
import xxhash
from numba.core.registry import cpu_target
from numpy.typing import ArrayLike, NDArray

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Indices = NDArray[np.int32]
Integers = NDArray[np.int64]
Keys = NDArray[np.uint64]
Tensors = dict[str, NDArray[Any]]


_IMPORT = re.compile(r"\nfrom (penchant[\w.]*) import (\([^)]*\)|.*)")
_NEVER_COMPILED = {"penchant.errors", "penchant.pacing"}  # Kernels neither raise nor rest.


def plain[ScalarT: np.generic](array: ArrayLike, dtype: type[ScalarT]) -> NDArray[ScalarT]:
    """The array as kernels are compiled for it. Any other layout would compile them again."""
    return np.require(array, dtype, ("C_CONTIGUOUS", "ALIGNED", "WRITEABLE"))


def _imports(source: str) -> Iterator[str]:
    """The modules of ours that it names. Parsing it properly would slow every start."""
    for package, names in _IMPORT.findall("\n" + source):
        for name in re.findall(r"\w+", names):
            yield f"{package}.{name}" if f"{package}.{name}" in sys.modules else package


@cache
def _digest(module: str) -> str:
    """Of all that can shape a module's machine code: its text, its imports, numba and the CPU."""
    source = Path(inspect.getfile(sys.modules[module])).read_text("utf-8")
    imported = [_digest(name) for name in sorted({*_imports(source)} - _NEVER_COMPILED)]
    target = numba.__version__, cpu_target.target_context.codegen().magic_tuple()
    return xxhash.xxh3_64_hexdigest(repr((source, imported, target)).encode())


def _compile[FunctionT: Callable[..., Any]](function: FunctionT, **options: Any) -> FunctionT:
    # numba's cache sees a change only in a kernel's own file, and two CPUs that compile at once can
    # swap their code in it. It names its files after the function, whichever folder it picks.
    function.__qualname__ += f"_{_digest(function.__module__)}"
    return cast(FunctionT, numba.njit(cache=True, error_model="numpy", **options)(function))


def kernel[FunctionT: Callable[..., Any]](function: FunctionT) -> FunctionT:
    """Compile without reference counts, which cost more than the maths. It cannot allocate."""
    return _compile(function, _nrt=False)


def step[FunctionT: Callable[..., Any]](function: FunctionT) -> FunctionT:
    """A kernel that is folded into its callers, since a call would copy every array's header."""
    return _compile(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def folded_kernel[FunctionT: Callable[..., Any]](function: FunctionT) -> FunctionT:
    """A step that Python can call too."""
    return _compile(function, _nrt=False, forceinline=True)


def long_kernel[FunctionT: Callable[..., Any]](function: FunctionT) -> FunctionT:
    """A kernel that lets other threads run meanwhile."""
    return _compile(function, _nrt=False, nogil=True)


def entry_point[FunctionT: Callable[..., Any]](compiled: FunctionT) -> FunctionT:
    """A kernel without numba's look at its arguments' types, which can outlast its work.

    Every call must give it the types of the first.
    """
    dispatcher: Any = compiled
    entry: Any = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        entry = entry or dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return entry(*arguments)

    return cast(FunctionT, call)
