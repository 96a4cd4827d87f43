"""The size of a picture's pixels, from the settings or from its file, and the sample that it belongs to."""

from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from texeltorch.errors import TexeltorchError
from texeltorch.images.find import PictureFile
from texeltorch.images.picture import Picture
from texeltorch.images.units import METRES, standard_unit
from texeltorch.measurement.options import FROM_DPI, MeasureSettings
from texeltorch.measurement.pixel_sizes import PixelSizes, read_pixel_sizes

# Programs write these when they know no density.
SCREEN_DPI = (1, 72, 96)
TOP_FOLDER = "(top folder)"  # the sample of the pictures that lie in no subfolder


def calibration(picture: Picture, settings: MeasureSettings) -> tuple[float, str]:
    """A pixel's width and its unit; (1, "px") where nothing calibrates the picture."""
    given, wanted = settings.pixel_size, settings.unit and standard_unit(settings.unit)
    if given == FROM_DPI:
        if picture.dpi is None or round(picture.dpi) in SCREEN_DPI:
            stated = f"{picture.dpi:.0f} dpi, a default and no measurement" if picture.dpi else "no dpi"
            raise TexeltorchError(f"{picture.name} states {stated}; give pixel_size as a number")
        size, unit = METRES["in"] / METRES["mm"] / picture.dpi, "mm"
    elif sizes := _csv(settings):
        size, unit = sizes.rows[sizes.row_for(picture.name, picture.path)]
    elif given is not None and wanted:
        return float(given), wanted
    elif picture.pixel_size is not None:
        size, unit = picture.pixel_size, picture.unit
    else:
        size, unit = 1.0, "px"
    if not wanted or wanted == unit:
        return size, unit
    if wanted == "px":
        return 1.0, "px"
    if unit not in METRES or wanted not in METRES:
        raise TexeltorchError(f"unit={wanted}: {picture.name} is measured in {unit}; give pixel_size= too")
    return size * METRES[unit] / METRES[wanted], wanted


def sample_of(picture: Picture, settings: MeasureSettings) -> str:
    """What the calibration CSV's `sample` column says, or else the picture's subfolder."""
    if (sizes := _csv(settings)) and sizes.samples:
        return sizes.samples[sizes.row_for(picture.name, picture.path)]
    folder = PurePosixPath(picture.name).parent
    return str(folder) if folder.name else TOP_FOLDER


def check_calibration(settings: MeasureSettings, pictures: Iterable[PictureFile]) -> None:
    """Fail before any work is done if a CSV of pixel sizes is faulty, ambiguous or leaves a picture out."""
    if sizes := _csv(settings):
        served: dict[str, PictureFile] = {}
        for picture in pictures:
            row = sizes.row_for(picture.file, picture.path)
            if (other := served.setdefault(row, picture)).path.parent != picture.path.parent:
                raise TexeltorchError(
                    f"{sizes.path}: the row {row} fits both {other.file} and {picture.file}; "
                    "give each a row, with its folder"
                )


def _csv(settings: MeasureSettings) -> PixelSizes | None:
    if isinstance(settings.pixel_size, str) and settings.pixel_size != FROM_DPI:
        return read_pixel_sizes(Path(settings.pixel_size).expanduser(), settings.unit)
    return None
