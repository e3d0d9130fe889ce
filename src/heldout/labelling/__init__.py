"""The labelling loop: pool, label in Label Studio, pull, and check what the labels can carry."""

from heldout.labelling.checking import LabelCheck, check_labels
from heldout.labelling.pooling import pool
from heldout.labelling.project import Project, Status
from heldout.labelling.server import Server, serve

__all__ = ["LabelCheck", "Project", "Server", "Status", "check_labels", "pool", "serve"]
