import io

import numpy as np
import pytest
from PIL import Image

from heldout import HeldoutError
from heldout.images import read_image


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "colour"),
    [
        (saved(Image.new("L", (2, 2), 90)), (90, 90, 90)),
        (saved(Image.new("1", (2, 2), 1)), (255, 255, 255)),
        (saved(Image.new("RGBA", (2, 2), (0, 0, 0, 0))), (255, 255, 255)),
        (
            saved(Image.new("RGBA", (2, 2), (255, 0, 0, 128)), "WEBP", lossless=True),
            (255, 127, 127),
        ),
        (saved(Image.new("LA", (2, 2), (0, 51))), (204, 204, 204)),
        (saved(Image.new("P", (2, 2), 0), "GIF", transparency=0), (255, 255, 255)),
        (saved(Image.new("RGB", (2, 2), (1, 2, 3)), transparency=(1, 2, 3)), (255, 255, 255)),
        (saved(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG", quality=100), (255, 0, 0)),
        (saved(Image.new("I;16", (2, 2), 100 * 257)), (100, 100, 100)),
        (saved(Image.new("I;16B", (2, 2), 100 * 257), "TIFF"), (100, 100, 100)),
        (saved(Image.new("I;16", (2, 2), 100 * 257), "PPM"), (100, 100, 100)),
        (saved(Image.new("F", (2, 2), 0.2), "TIFF"), (51, 51, 51)),
    ],
    ids=lambda value: Image.open(io.BytesIO(value)).mode if isinstance(value, bytes) else "",
)
def test_every_mode_becomes_the_colour_that_a_viewer_shows(content, colour):
    image = read_image(content)
    assert (image.mode, image.getpixel((0, 0))) == ("RGB", colour)


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, -1), (8, 1)])
def test_exif_rotation_is_applied(tmp_path, orientation, turns):
    pixels = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(read_image(tmp_path / "a.png"), np.rot90(pixels, turns))


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (b"", "not a known image format"),
        (saved(Image.new("RGB", (2, 2)), "EPS"), "not a known image format"),
        (saved(Image.effect_noise((64, 64), 50), "JPEG")[:900], "truncated"),
        (b"P5 60000 60000 255 ", "exceeds limit"),
        ("absent.png", r"absent\.png.*No such file"),
        (7, "not int"),
    ],
    ids=["empty", "postscript", "truncated", "huge", "absent", "number"],
)
def test_an_unreadable_image_is_named(source, reason):
    with pytest.raises(HeldoutError, match=f"the image of item 'x'.*{reason}"):
        read_image(source, "the image of item 'x'")
