"""The values of a picture that become black and white."""

from functools import reduce

import numpy as np

# Share of pixels clipped at each end: more ignores more hot pixels, but clips sparser texels.
CLIPPED_SHARE = 2e-4
# A blemish is a speck or a scale bar far brighter or darker than the picture. Looser bounds here would
# find more blemishes, and take more sparse texels for them.
SPECK_SHARE, BAR_SHARE = 8e-4, 0.05  # of the picture, at most; a bar is of one tone
ONE_TONE = 0.06  # of the range: how far a bar's pixels stray in a JPEG
REST_RANGE = 0.42  # of the range with the blemish: the most that all else may span
MOST_BLEMISHES, MOST_FLAT_ONES = 3, 12  # more places are texels; clipping a quite flat one loses nothing
HALO = 0.012  # of the picture's side: a blemish's blurred edge, and the gaps in a caption
LEAST_CONTRAST = 2.0  # in standard deviations of the noise: with less, the rest is background
BLEMISH_ROUNDS = 4  # each peels off a dimmer blemish, or more of a blurred one


def find_range(pixels: np.ndarray, valid: np.ndarray) -> tuple[float, float]:
    """Black and white for (h, w, C) `pixels`, of which the (h, w) `valid` ones count; there must be some."""
    channels = list(np.moveaxis(pixels, 2, 0))
    darkest, brightest = reduce(np.minimum, channels), reduce(np.maximum, channels)
    low, high = _end(darkest[valid], -1), _end(brightest[valid], 1)
    if low < high:
        high = _end_without_blemishes(brightest, valid, low, high)
        low = _end_without_blemishes(darkest, valid, high, low)
    else:
        low, high = float(darkest[valid].min()), float(brightest[valid].max())
    return (low, high) if low < high else (low, low + max(1.0, abs(low)))


def _end(values: np.ndarray, side: int) -> float:
    """The highest value that is not clipped, or with `side` = -1 the lowest."""
    rank = int(CLIPPED_SHARE * len(values))
    rank = -1 - rank if side > 0 else rank
    return float(np.partition(values, rank)[rank])


def _end_without_blemishes(plane: np.ndarray, valid: np.ndarray, other: float, end: float) -> float:
    """Move one `end` of the range past a few small places far from all else, if all else shows anything."""
    side = 1 if end > other else -1
    for _ in range(BLEMISH_ROUNDS):
        far = valid & (np.greater if side > 0 else np.less)(plane, (other + end) / 2)
        share = np.count_nonzero(far) / np.count_nonzero(valid)
        if not 0 < share <= BAR_SHARE:
            break
        spread = np.median(np.abs(plane[far].astype(float) - end)) / abs(end - other)
        if spread > ONE_TONE and share > SPECK_SHARE:
            break
        from scipy import ndimage

        places = ndimage.maximum_filter(far, 2 * max(3, round(HALO * np.sqrt(plane.size))) + 1)
        valid = valid & ~places
        if ndimage.label(places)[1] > (MOST_BLEMISHES if spread else MOST_FLAT_ONES) or not valid.any():
            break
        rest = _end(plane[valid], side)
        if not 0 < (rest - other) / (end - other) <= REST_RANGE:
            break
        if not _shows_things(plane.astype(float).clip(min(other, rest), max(other, rest)), valid):
            break
        end = rest
    return end


def _shows_things(plane: np.ndarray, valid: np.ndarray) -> bool:
    """Whether there is contrast at the scale of texels, beyond noise and uneven light."""
    from scipy import ndimage

    both, right, left = valid[:, 2:] & valid[:, :-2], plane[:, 2:], plane[:, :-2]
    steps = np.abs(right[both] - left[both])
    if not steps.any():
        return False
    noise = max(np.median(steps), steps[steps > 0].min())  # the median step is about one standard deviation
    fine, coarse = (
        ndimage.gaussian_filter(np.where(valid, plane, 0), sigma)[valid]
        / ndimage.gaussian_filter(valid.astype(float), sigma)[valid]
        for sigma in (2, 8)
    )
    return _end(np.abs(fine - coarse), 1) > LEAST_CONTRAST * noise
