"""The portable weights file: JSON that any language can write. docs/formats.md describes it."""

from penchant.registry.portable.reading import read_portable
from penchant.registry.portable.schema import IMPORTED_STEP
from penchant.registry.portable.writing import to_portable, write_portable

__all__ = ["IMPORTED_STEP", "read_portable", "to_portable", "write_portable"]
