"""From an open_clip name and tag to trained weights and the settings they were trained with."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heldout.adapters.encoding.checkpoints import Checkpoint, check_vocabulary, library_versions
from heldout.errors import DataUnavailable, HeldoutError, InputError, require
from heldout.helpers.files import PathLike, cache_folder, read_versioned, write_text
from heldout.task.fingerprint import digest

_CONFIG = "open_clip_config.json"


@dataclass(frozen=True)
class ClipWeights:
    """A built-in architecture with a tag or a file, or else a folder that has its own config."""

    architecture: str | None = None
    tag: str | None = None
    checkpoint: Checkpoint | None = None
    #: For a file, whether it was trained with QuickGELU, if the user says.
    quick_gelu: bool | None = None

    @classmethod
    def find(
        cls,
        name: PathLike,
        pretrained: PathLike | None,
        revision: str | None,
        quick_gelu: bool | None,
    ) -> "ClipWeights":
        scheme, _, rest = str(name).partition(":")
        if scheme in ("hf-hub", "local-dir") or Path(name, _CONFIG).expanduser().is_file():
            if pretrained:
                raise InputError(f"{name} has its own weights. Leave out {pretrained!r}.")
            if scheme == "hf-hub":
                return cls(checkpoint=Checkpoint.on_hub([rest], revision))
            return cls(checkpoint=Checkpoint.find(Path(rest if scheme == "local-dir" else name)))
        architecture = str(name).replace("/", "-")
        if not pretrained:
            raise InputError(
                f"Without `pretrained`, {name} would have random weights. Pass a tag such as "
                f"'openai' or a checkpoint file, or name a folder that has an {_CONFIG}."
            )
        if (file := Path(pretrained).expanduser()).is_file():
            return cls(architecture, None, Checkpoint(str(file.absolute())), quick_gelu)
        tagged = cls(architecture, str(pretrained))
        if revision is None:
            return tagged
        if not (repository := tagged._tag_settings().get("hf_hub", "")).endswith("/"):
            raise InputError(f"The weights {name}/{pretrained} have no revisions on the hub.")
        return cls(checkpoint=Checkpoint.on_hub([repository[:-1]], revision))

    def identity(self) -> str:
        if self.checkpoint:
            return self.checkpoint.identity()
        file = self._tagged_file().resolve()
        # The hub's cache names a file by its SHA-256, which saves reading gigabytes.
        return file.name[:32] if file.parent.name == "blobs" else Checkpoint(str(file)).identity()

    def load(self) -> tuple[Any, Any, Any]:
        """The model, its image transform and its tokenizer."""
        library = require("open_clip", "clip")
        if self.architecture is None:
            assert self.checkpoint
            name, options = f"local-dir:{self.checkpoint.path}", {}
        else:
            name, options = self.architecture, self._options(library, self.architecture)
        # Unlike open_clip's other factories, this one refuses to leave the weights random.
        model, transform = library.create_model_from_pretrained(name, **options)
        tokenizer = library.get_tokenizer(self._tokenizer_source(library) or name)
        check_vocabulary(getattr(tokenizer, "tokenizer", None), name)
        return model, transform, tokenizer

    def _tokenizer_source(self, library: Any) -> str | None:
        """The tag's own copy of a transformers tokenizer, as a folder.

        Given a name, transformers asks for files that SigLIP lacks, which fails on hub mirrors.
        """
        if not self.tag:
            return None
        text = library.get_model_config(self.architecture).get("text_cfg", {})
        repository = library.get_pretrained_cfg(self.architecture, self.tag)["hf_hub"]
        if not (text.get("hf_tokenizer_name") and repository.endswith("/")):
            return None
        download = require("huggingface_hub", "clip").snapshot_download
        folder = Path(download(repository[:-1], allow_patterns=["*.json", "*.model", "*.txt"]))
        whole = all((folder / file).is_file() for file in (_CONFIG, "tokenizer.json"))
        return f"local-dir:{folder}" if whole else None

    def _options(self, library: Any, architecture: str) -> dict[str, Any]:
        tags = [self.tag] if self.tag else _tags(library, architecture)
        known = [library.get_pretrained_cfg(architecture, tag) for tag in tags]
        # A file says nothing of its preprocessing, so it gets what all the published ones share.
        options = {
            f"image_{key}": known[0][key]
            for key in ("mean", "std", "interpolation", "resize_mode")
            if len({str(settings[key]) for settings in known}) == 1
        }
        if self.checkpoint:
            file, quick = self.checkpoint.path, self.file_is_quick()
        else:
            file, quick = self._tagged_file(), known[0].get("quick_gelu", False)
        return {**options, "pretrained": str(file), "force_quick_gelu": quick}

    def file_is_quick(self) -> bool:
        """Whether a checkpoint file needs QuickGELU, which its weights do not record."""
        assert self.checkpoint
        file, name = self.checkpoint.path, str(self.architecture)
        said = True if name.endswith("-quickgelu") else self.quick_gelu
        if self.quick_gelu not in (None, said):
            raise InputError(f"{name} has QuickGELU. For GELU, leave out -quickgelu.")
        if beside := Checkpoint(str(file.parent)).settings(_CONFIG):
            quick = bool(beside.get("model_cfg", {}).get("quick_gelu", False))
            if said not in (None, quick):
                raise InputError(f"The {_CONFIG} beside {file.name} says quick_gelu={quick}.")
            return quick
        if said is None and require("open_clip", "clip").get_model_config(f"{name}-quickgelu"):
            raise InputError(
                f"{file.name} does not record its activation, and {name} is trained with either. "
                "Pass quick_gelu=True (or the name with -quickgelu) if it stems from OpenAI's, "
                "MetaCLIP's or DFN's weights, or quick_gelu=False if it was trained with GELU."
            )
        return bool(said)

    def _tagged_file(self) -> Path:
        """Noted in the cache, since asking open_clip would import torch."""
        key = digest([self.architecture, self.tag, library_versions("open-clip-torch")])
        note = cache_folder("models", f"clip-{key}.json")
        with suppress(HeldoutError):
            if (file := Path(read_versioned(note, "weights", 1)["file"])).is_file():
                return file
        file = self._download()
        write_text(note, json.dumps({"format": "heldout-weights", "version": 1, "file": str(file)}))
        return file

    def _tag_settings(self) -> Any:
        library = require("open_clip", "clip")
        if self.tag not in (tags := _tags(library, str(self.architecture))):
            raise InputError(
                f"{self.tag!r} is neither a file nor a tag of {self.architecture}. "
                f"Its tags are: {', '.join(tags) or 'none'}."
            )
        return library.get_pretrained_cfg(self.architecture, self.tag)

    def _download(self) -> Path:
        settings = self._tag_settings()
        try:
            return Path(require("open_clip", "clip").download_pretrained(settings)).absolute()
        except (OSError, RuntimeError) as error:
            raise DataUnavailable(
                f"The weights {self.architecture}/{self.tag} could not be downloaded "
                f"({type(error).__name__}). Check the connection, or pass a checkpoint file."
            ) from error


def _tags(library: Any, architecture: str) -> list[str]:
    if library.get_model_config(architecture) is None:
        raise InputError(f"open_clip has no model {architecture!r}. See open_clip.list_models().")
    return list(library.list_pretrained_tags_by_model(architecture))
