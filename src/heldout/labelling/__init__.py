"""The labelling loop: pool, have people or a model grade, and check what the labels can carry."""

from heldout.labelling.checking import LabelCheck, check_labels
from heldout.labelling.models.asking import Model
from heldout.labelling.models.chat import Chat
from heldout.labelling.models.judging import JudgeOutcome, judge
from heldout.labelling.models.queries import write_queries
from heldout.labelling.pooling import pool
from heldout.labelling.project import Project, Status
from heldout.labelling.server import Server, serve
from heldout.labelling.spot import spot_check
from heldout.qrels.labels.estimates import SpotCheck

__all__ = [
    "Chat",
    "JudgeOutcome",
    "LabelCheck",
    "Model",
    "Project",
    "Server",
    "SpotCheck",
    "Status",
    "check_labels",
    "judge",
    "pool",
    "serve",
    "spot_check",
    "write_queries",
]
