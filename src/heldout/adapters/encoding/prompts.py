"""The prefixes that a text model expects before queries and documents."""

import re
from pathlib import Path

from heldout.adapters.encoding.checkpoints import Checkpoint

_WEB_SEARCH = "Given a web search query, retrieve relevant passages that answer the query"
# Families whose model cards call for prompts that their files do not hold. The first match wins.
_FAMILIES = {
    r"e5-\S*instruct": (f"Instruct: {_WEB_SEARCH}\nQuery: ", ""),
    r"e5-(small|base|large)": ("query: ", "passage: "),
    r"bge-(small|base|large)-en": ("Represent this sentence for searching relevant passages: ", ""),
    r"bge-(small|base|large)-zh": ("为这个句子生成表示以用于检索相关文章\uff1a", ""),
    r"nomic-embed-text|modernbert-embed": ("search_query: ", "search_document: "),
}
# In the header of a model card: the model that was fine-tuned, or the one that was copied.
_ANCESTOR = re.compile(r"^(?:base_model:\s*(?:- )?|- name: )(.+)", re.M)


def default_prompts(checkpoint: Checkpoint) -> tuple[str, str]:
    """The query and document prompts stored with the model, or else those of its family."""
    settings = checkpoint.settings("config_sentence_transformers.json")
    stored = {name: prompt for name, prompt in (settings.get("prompts") or {}).items() if prompt}
    fallback = stored.get(settings.get("default_prompt_name"), "")
    document = next((stored[key] for key in ("document", "passage", "corpus") if key in stored), "")
    if any(prompts := (stored.get("query", fallback), document or fallback)):
        return prompts
    names = " ".join(_lineage(checkpoint)).lower().replace("_", "-")
    families = (prompts for name, prompts in _FAMILIES.items() if re.search(rf"\b({name})", names))
    return next(families, ("", ""))


def _lineage(checkpoint: Checkpoint) -> list[str]:
    card = checkpoint.path / "README.md"
    header = card.read_text("utf-8", "replace").partition("\n---")[0] if card.is_file() else ""
    origin = checkpoint.settings("config.json").get("_name_or_path") or ""
    return [Path(checkpoint.location).name, origin, *_ANCESTOR.findall(header)]
