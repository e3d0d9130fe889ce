"""Tasks from people's labels: Label Studio exports, per-annotator qrels, and pulled judgments."""

from heldout.qrels.labels.building import AgreementError, label_studio
from heldout.qrels.labels.documents import unlabelled
from heldout.qrels.labels.judgments import Judgments
from heldout.qrels.labels.reading import read_judgments

__all__ = ["AgreementError", "Judgments", "label_studio", "read_judgments", "unlabelled"]
