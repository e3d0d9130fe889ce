"""COCO's validation images and captions, from `HELDOUT_DATA` or by download."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from heldout import parallel
from heldout.errors import DataUnavailable, InputError
from heldout.helpers.files import atomic, cache_folder
from heldout.images import read_image
from heldout.qrels.published.downloads import data_folder, download

SITE = "http://images.cocodataset.org"
ANNOTATIONS_MD5 = "f4bbac642086de4f52a3fdda2de5fa2c"
CREDIT = (
    "COCO Consortium (Lin et al. 2014). Captions under CC BY 4.0; each image has its own licence."
)
# fmt: off
_SMALL = (
    802, 885, 6818, 10092, 12280, 20247, 30213, 40757, 41888, 58636, 62554, 79188, 88345, 95069,
    99053, 104619, 109827, 116479, 117425, 119445, 122745, 124798, 126107, 128372, 136334, 153797,
    160012, 161044, 162858, 165518, 174482, 177065, 183709, 189775, 191288, 199055, 205401,
    213255, 213605, 214753, 215778, 226111, 229358, 229997, 232348, 239537, 239857, 249025,
    252219, 252332, 255165, 255917, 262440, 269314, 286994, 290843, 293300, 294163, 297343,
    303818, 304545, 304560, 309655, 322864, 329323, 331352, 338905, 347254, 349860, 352684,
    354307, 359219, 361919, 366711, 369771, 377575, 397133, 403353, 403385, 405279, 418281,
    423617, 427034, 431848, 434204, 441442, 447187, 456496, 458045, 458054, 460229, 463618,
    463690, 475678, 476704, 480985, 481413, 488673, 498747, 500663, 511321, 511599, 519208,
    532761, 549167, 550939, 551780, 553664, 555705, 557172, 565776, 565778, 568290, 577932,
)
# fmt: on
#: The image ids of each named part of val2017. None stands for all.
NAMED_SETS = {"coco-114": frozenset(map(str, _SMALL)), "val2017": None}
_DOWNLOADS_AT_ONCE = 8


def captions_file() -> Path:
    url = f"{SITE}/annotations/annotations_trainval2017.zip"
    try:
        return (
            data_folder("annotations_trainval2017", url, ANNOTATIONS_MD5) / "captions_val2017.json"
        )
    except DataUnavailable as error:
        raise _unavailable(error.__cause__ or error) from error


def image_files(ids: Iterable[str]) -> list[str]:
    """Each image's path, after fetching the missing ones. An interrupted download resumes."""
    paths = [cache_folder("data", "coco-images", f"{int(image):012d}.jpg") for image in ids]
    missing = [path for path in paths if not path.exists()]
    try:
        with (
            ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool,
            parallel.progress("Downloading COCO", len(missing), "image") as bar,
        ):
            for _ in pool.map(_fetch, missing):
                bar.update()
    except (DataUnavailable, InputError) as error:
        raise _unavailable(error) from error
    return list(map(str, paths))


def _fetch(path: Path) -> None:
    url = f"{SITE}/val2017/{path.name}"
    with atomic(path) as scratch:
        # No checksums are published, so at least a proxy's error page is never kept as an image.
        read_image(download(url, None, scratch, progress=False).read_bytes(), url)


def _unavailable(cause: BaseException) -> DataUnavailable:
    return DataUnavailable(
        f"COCO is not available. {cause} Put annotations/captions_val2017.json and val2017/ in "
        "$HELDOUT_DATA/coco, or pass the path of such a folder."
    )
