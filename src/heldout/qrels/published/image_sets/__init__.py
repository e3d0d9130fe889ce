"""Tasks made from images: captioned ones, and folders of classes."""

from heldout.qrels.published.image_sets.captions import coco
from heldout.qrels.published.image_sets.classes import image_classes

__all__ = ["coco", "image_classes"]
