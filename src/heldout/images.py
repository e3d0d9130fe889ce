"""Reading an image as a viewer shows it."""

import hashlib
import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from heldout.errors import InputError, require

if TYPE_CHECKING:
    import pandas as pd
    from PIL.Image import Image

#: A path, or the bytes of an image file.
ImageSource = str | os.PathLike[str] | bytes

# Not all that Pillow opens: it hands PostScript, for one, to an outside program.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM", "JPEG2000", "ICO")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".gif", ".bmp", ".tif", ".tiff"}
    | {".ppm", ".pgm", ".pbm", ".jp2", ".ico"}
)


def read_image(source: "ImageSource | Image", what: str = "the image") -> "Image":
    """An upright 8-bit RGB image, with any transparency laid over white.

    An error names `what`, such as "the image of item '7'", and the file.
    """
    pillow, operations = require("PIL.Image", "images"), require("PIL.ImageOps", "images")
    try:
        image = source
        if not isinstance(source, pillow.Image):
            image = pillow.open(io.BytesIO(_content(source)), formats=_FORMATS)
        return _as_rgb(operations.exif_transpose(image), pillow)
    except Exception as error:  # each of Pillow's decoders fails in ways of its own
        raise _unreadable(source, what, error) from error


def image_digest(source: "ImageSource | Image", what: str = "the image") -> bytes:
    """A hash of the image's content, whatever its file is called."""
    if hasattr(source, "getbands"):
        image = read_image(source, what)
        return hashlib.sha256(repr(image.size).encode() + image.tobytes()).digest()
    try:
        return hashlib.sha256(_content(source)).digest()
    except (OSError, ValueError) as error:
        raise _unreadable(source, what, error) from error


def as_source(image: Any) -> Any:
    """A Pillow image as the bytes of a lossless file, and Hugging Face's record as its content."""
    if isinstance(image, dict) and {"bytes", "path"} & set(image):
        return image.get("bytes") or image.get("path")
    if not hasattr(image, "getbands"):
        return image
    read_image(image).save(content := io.BytesIO(), "PNG", compress_level=1)
    return content.getvalue()


def are_image_paths(cells: "pd.Series") -> bool:
    """Whether a column's first values all name image files."""
    sample = [str(cell).strip().lower() for cell in cells.head(50).dropna()]
    return bool(sample) and all(cell.endswith(tuple(SUFFIXES)) for cell in sample)


def _content(source: Any) -> bytes:
    if not isinstance(source, str | os.PathLike | bytes):
        raise ValueError(f"expected a path or a file's bytes, not {type(source).__name__}")
    return source if isinstance(source, bytes) else Path(source).read_bytes()


def _as_rgb(image: "Image", pillow: Any) -> "Image":
    if image.mode == "F" or image.mode.startswith("I"):
        image = pillow.fromarray(_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        white = pillow.new("RGBA", image.size, "white")
        image = pillow.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _eight_bits(grey: Any) -> Any:
    # Pillow's own conversion clips at 255, which turns a 16-bit picture white.
    white = 1 if grey.dtype.kind == "f" else 65535
    return np.rint(np.nan_to_num(grey / max(white, np.nanmax(grey))).clip(0) * 255).astype(np.uint8)


def _unreadable(source: Any, what: str, error: Exception) -> InputError:
    where = f" ({source})" if isinstance(source, str | os.PathLike) else ""
    unknown = type(error).__name__ == "UnidentifiedImageError"
    reason = "not a known image format" if unknown else getattr(error, "strerror", None) or error
    missing = isinstance(error, FileNotFoundError)
    fix = "A relative path starts at the working folder" if missing else "Replace or remove it"
    return InputError(f"Could not read {what}{where}: {str(reason).rstrip('.')}. {fix}.")
