"""A short float has the value of its text, so that a sensor's 0.7 does not become 0.699999988."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_SURE_DIGITS = 6  # that a 32-bit float always keeps
_POWERS = 10.0 ** np.arange(23)  # which are exact
_FEW = 64  # numbers, for which their text is the quicker way
_NUMPYS = np.ndarray, np.floating


def as_printed(value: Any) -> Any:
    """All but NumPy's short floats, alone or in an array, stay as they are. Masked is None."""
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        return _unmasked(value)
    if not isinstance(value, _NUMPYS) or value.dtype.kind != "f" or value.itemsize >= 8:
        return value
    if value.size <= _FEW:
        return value.astype(str).astype(float)
    return _shortest(value.ravel()).reshape(value.shape)


def without_numpy(value: Any) -> Any:
    """A scalar or an array as Python's own numbers and lists."""
    return as_printed(value).tolist() if hasattr(value, "tolist") else value


def _unmasked(masked: Any) -> NDArray[Any]:
    values = np.asarray(as_printed(np.asarray(masked.data)))
    if not masked.mask.any():
        return values
    objects = values.astype(object)
    objects[masked.mask] = None
    return objects


def _shortest(short: NDArray[Any]) -> NDArray[np.float64]:
    """For each, the number with the fewest digits that rounds to it."""
    wide = short.astype(float)
    with np.errstate(all="ignore"):
        digits = np.floor(np.log10(np.abs(wide)))
    is_open = (digits > -14) & (digits < _SURE_DIGITS) & (short.itemsize == 4)
    odd = ~is_open & (wide != 0)
    wide[odd] = short[odd].astype(str).astype(float)
    for count in range(_SURE_DIGITS, 10):
        scale = _POWERS[count - 1 - digits[is_open].astype(int)]
        rounded = np.rint(wide[is_open] * scale) / scale
        fits = rounded.astype(short.dtype) == short[is_open]
        wide[is_open] = np.where(fits, rounded, wide[is_open])
        is_open[is_open] = ~fits
    return wide
