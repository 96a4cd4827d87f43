"""Units of length."""

import unicodedata

METRES = {"km": 1e3, "m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9, "pm": 1e-12, "in": 0.0254}

_SPELLINGS = {
    "um": ("\u03bcm", "\\u00b5m", "micron", "micrometer", "micrometre"),  # micro sign folds to Greek mu
    "nm": ("nanometer", "nanometre"),
    "mm": ("millimeter", "millimetre"),
    "cm": ("centimeter", "centimetre"),
    "m": ("meter", "metre"),
    "in": ("inch", "inche"),
    "px": ("pixel", ""),
}


def standard_unit(unit: str) -> str:
    """The ASCII symbol for a usual spelling, such as "um" for "microns"; other units stay as written."""
    word = unicodedata.normalize("NFKC", unit).strip(" .").casefold().removesuffix("s")
    if word in METRES:
        return word
    return next((symbol for symbol, words in _SPELLINGS.items() if word in words), unit.strip())
