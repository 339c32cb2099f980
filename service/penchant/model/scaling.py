"""A number's centre and scale, where nobody fixed them.

They start as the mean and the deviation of its first values, and then stay put, so that its weight
keeps its meaning. Quantiles of recent values watch over them, and replace them once they are far
off: after an outlier among the first values, or a lasting change.
"""

import math

from penchant.model.columns import (
    CENTRE,
    COUNT,
    HIGHEST,
    LATEST,
    LOWEST,
    OFF_SINCE,
    RAW,
    SAMPLED,
    SCALE,
    STRIDE,
    TAIL,
)
from penchant.model.compiled import Floats, kernel, step
from penchant.model.learning import SCALE_KNOWN_AFTER, SETTLED_AFTER
from penchant.model.terms import Z_LIMIT, value_of

FIRST_STRIDE = 16  # A settled number is sampled in one example of so many.

_SAMPLE = 32  # Its TAIL-th lowest and highest values are the quantiles of 12% and 88%.
_DEVIATIONS_APART = 2.4  # Those quantiles, in a normal distribution.
_FAR_OFF = 32  # A factor between two scales. The weight and the bins make up for a smaller one.
_FAR_AWAY = 3  # In scales, from the centre to the nearer quantile.
_LEAST_SCALE = 1e-150  # Its square is not yet zero.
_RAW_FAR_OFF = 100  # A raw number's scale only sizes its steps, which tolerate more.


@step
def add_to_moments(settings: Floats, number: float) -> None:
    """Welford's update of a number's centre and scale, proof against a lone outlier."""
    if settings[COUNT] >= SCALE_KNOWN_AFTER and settings[SCALE] > 0:
        reach = 20 * settings[SCALE]
        number = min(max(number, settings[CENTRE] - reach), settings[CENTRE] + reach)
    count, distance = settings[COUNT] + 1, number - settings[CENTRE]
    settings[CENTRE] += distance / count
    variance = settings[SCALE] ** 2
    variance += (distance * (number - settings[CENTRE]) - variance) / count
    settings[SCALE] = math.sqrt(max(variance, 0.0))
    # A number that has yet to vary cannot settle.
    settings[COUNT] = count if variance > 0 else min(count, SCALE_KNOWN_AFTER)


@step
def _keep_least(settings: Floats, first: int, number: float) -> None:
    """Insert into the TAIL least so far, which lie in order from the column `first`."""
    for place in range(TAIL):
        if place >= settings[SAMPLED] or number < settings[first + place]:
            settings[first + place], number = number, settings[first + place]
            if place >= settings[SAMPLED]:
                break


@step
def _quantiles(settings: Floats) -> tuple[float, float]:
    return settings[LOWEST + TAIL - 1], -settings[HIGHEST + TAIL - 1]


@step
def _estimate(settings: Floats) -> tuple[float, float]:
    """The sample's centre and scale. A centre that lies among its values is kept."""
    low, high = _quantiles(settings)
    centre = settings[CENTRE] if low <= settings[CENTRE] <= high else (low + high) / 2
    return centre, (high - low) / _DEVIATIONS_APART


@step
def _is_far_off(settings: Floats) -> bool:
    (low, high), (centre, scale) = _quantiles(settings), _estimate(settings)
    if settings[RAW]:
        ratio = math.hypot(centre, scale) / math.hypot(settings[CENTRE], settings[SCALE])
        return not 1 / _RAW_FAR_OFF < ratio < _RAW_FAR_OFF
    distance = max(low - settings[CENTRE], settings[CENTRE] - high) / settings[SCALE]
    return bool(distance > _FAR_AWAY or not 1 / _FAR_OFF < scale / settings[SCALE] < _FAR_OFF)


@step
def add_to_sample(settings: Floats, number: float, example: float) -> bool:
    """Whether the centre and scale must now be replaced.

    That takes two samples in a row that are far off, as the first may straddle the change.
    A value that repeats the one before is left out, so that the zeros of a sparse number, or the
    items of one ranking, cannot fill the sample.
    """
    if number == settings[LATEST]:
        return False
    _keep_least(settings, LOWEST, number)
    _keep_least(settings, HIGHEST, -number)
    settings[LATEST] = number
    settings[SAMPLED] += 1
    if settings[SAMPLED] < _SAMPLE:
        return False
    settings[SAMPLED] = 0
    if not (_is_far_off(settings) and _estimate(settings)[1] > _LEAST_SCALE):
        settings[OFF_SINCE] = 0
    elif not settings[OFF_SINCE]:
        settings[OFF_SINCE] = example
    return bool(0 < settings[OFF_SINCE] < example)


@kernel
def rescale(settings: Floats) -> tuple[float, float]:
    """Take the sample's centre and scale. Returns a and b, where the old x is about a·x + b.

    That line is exact at the two quantiles. A raw number's x is the same as ever, so there `a`
    only keeps its usual share of the logit from growing.
    """
    low, high = _quantiles(settings)
    old_low = min(max(value_of(settings, low), -Z_LIMIT), Z_LIMIT)  # Even if it is not clipped.
    old_high = min(max(value_of(settings, high), -Z_LIMIT), Z_LIMIT)
    old_size = math.hypot(settings[CENTRE], settings[SCALE])
    settings[CENTRE], settings[SCALE] = _estimate(settings)
    settings[OFF_SINCE] = 0
    if settings[COUNT] >= SETTLED_AFTER:
        settings[STRIDE] *= 2  # The sample of a number that keeps moving comes to span its range.
    if settings[RAW]:
        return min(old_size / math.hypot(settings[CENTRE], settings[SCALE]), 1.0), 0.0
    slope = (old_high - old_low) / (value_of(settings, high) - value_of(settings, low))
    return slope, old_low - slope * value_of(settings, low)
