"""A stream that sets off everything by which features heal."""

import numpy as np

from penchant.model.spec import Feature, Spec

CHANGING_SPEC = Spec(
    ("a", "b"),
    features={"declared": Feature("number")},
    crosses=(("size", "item"),),
    max_weights=9000,
)


def changing_rows(count):
    """They change kind and scale, and overflow both tables."""
    random = np.random.default_rng(6)
    return [
        {
            "size": ("XL", 42, "43", 7.5)[at % 4] if at > 2000 else str(at % 9),
            "shop": str(at % 9 + 10) if at else 12,
            "price": random.uniform(4, 5) * (1 if at < 1500 else 1000),
            "item": int(random.integers(2000)),
            "at": 10**12 + at,
            "declared": "refused" if at % 97 == 0 else 1,
            f"{at:0250}": random.random() if at % 2 else "x" * 50,
            f"{at // 3:0240}": [at, 0.5] if at % 7 == 0 else "y",
        }
        for at in range(count)
    ]
