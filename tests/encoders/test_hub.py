"""Which commit a name on the hub stands for, when the hub answers, refuses or is away."""

import os
from types import SimpleNamespace

import huggingface_hub
import pytest

from heldout import DataUnavailable
from heldout.adapters import ClipEncoder, SentenceEncoder

OLD, NEW = "a" * 40, "b" * 40


class Refused(Exception):
    def __init__(self, status):
        self.response = SimpleNamespace(status_code=status)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A hub whose `main` has been seen at OLD more than a day ago, and is now at NEW."""
    hub = SimpleNamespace(main=OLD, error=None, asked=0)

    def model_info(repository, **options):
        hub.asked += 1
        if hub.error:
            raise hub.error
        return SimpleNamespace(siblings=[])

    def snapshot_download(repository, revision, **options):
        folder = tmp_path / "snapshots" / (hub.main if revision == "main" else revision)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    monkeypatch.setenv("HELDOUT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub, "model_info", model_info)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    assert commit() == commit() == OLD
    assert hub.asked == 1
    for note in tmp_path.glob("cache/models/*"):
        os.utime(note, (0, 0))
    hub.main = NEW
    return hub


def commit(**options):
    return SentenceEncoder("mine", **options).provenance()["revision"]


@pytest.mark.parametrize("error", [ConnectionError(), Refused(503), Refused(429)])
def test_a_hub_out_of_reach_is_said_and_asked_again_at_once(hub, error):
    hub.error = error
    encoder = SentenceEncoder("mine")
    assert encoder.provenance()["revision"] == OLD
    assert "out of reach" in encoder.notices()[0]
    hub.error = None
    assert commit() == NEW
    assert not SentenceEncoder("mine").notices()


@pytest.mark.parametrize(
    ("error", "revision"), [(Refused(401), None), (Refused(404), None), (ConnectionError(), "main")]
)
def test_an_old_commit_is_not_passed_off_as_the_one_asked_for(hub, error, revision):
    hub.error = error
    with pytest.raises(DataUnavailable, match=f"revision='{OLD}'"):
        commit(revision=revision)
    assert commit(revision=OLD) == OLD


def test_with_the_hub_switched_off_a_branch_is_the_copy_on_disk(hub, monkeypatch):
    hub.error = ConnectionError()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert commit(revision="main") == OLD


def test_clip_takes_a_revision(hub):
    assert ClipEncoder("hf-hub:some/clip", revision=OLD).provenance()["weights"] == OLD
    assert ClipEncoder("hf-hub:some/clip").provenance()["weights"] == NEW


def test_a_model_that_is_nowhere(hub):
    hub.error = Refused(404)
    with pytest.raises(DataUnavailable, match=r"someone/absent is not a local folder.*HTTP 404"):
        SentenceEncoder("someone/absent").encode_texts(["a"])
