"""Units of length."""

import re
import unicodedata

METRES = {"km": 1e3, "m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9, "Å": 1e-10, "pm": 1e-12}
METRES |= {"in": 0.0254, "ft": 0.3048}

_SPELLINGS = {
    "um": ("\u03bcm", "micron", "micrometer", "micrometre"),  # the micro sign folds to Greek mu
    "nm": ("nanometer", "nanometre"),
    "mm": ("millimeter", "millimetre"),
    "cm": ("centimeter", "centimetre"),
    "m": ("meter", "metre"),
    "km": ("kilometer", "kilometre"),
    "Å": ("å", "angstrom", "ångström"),
    "in": ("inch", "inche"),
    "ft": ("foot", "feet"),
    "px": ("pixel", ""),
}


def standard_unit(unit: str) -> str:
    """The symbol for a usual spelling, such as "um" for "microns" or "µm/px"; other units stay as written."""
    unit = re.sub(r"\s*(/|per)[\s_]*(px|pix|pixel)$", "", unit.strip(), flags=re.IGNORECASE).strip("_")
    word = unicodedata.normalize("NFKC", unit).strip(" .").casefold().removesuffix("s")
    if word in METRES:
        return word
    return next((symbol for symbol, words in _SPELLINGS.items() if word in words), unit)
