"""The prefixes that a text model expects before queries and documents."""

import re
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass

from heldout.adapters.encoding.checkpoints import Checkpoint
from heldout.adapters.encoding.heads import kind_of
from heldout.adapters.encoding.inputs import Role
from heldout.errors import InputError

_WEB_SEARCH = "Given a web search query, retrieve relevant passages that answer the query"
_CLASSES = "Classification MultilabelClassification PairClassification Reranking STS Summarization"
# Families whose model cards call for prompts that their files do not hold. The first match wins.
_FAMILIES: dict[str, dict[str, str]] = {
    r"e5-\S*instruct": {"query": "Instruct: {instruction}\nQuery: "},
    r"e5-(small|base|large)": {"query": "query: ", "document": "passage: "},
    r"bge-(small|base|large)-en": {
        "query": "Represent this sentence for searching relevant passages: "
    },
    r"bge-(small|base|large)-zh": {"query": "为这个句子生成表示以用于检索相关文章\uff1a"},
    r"nomic-embed-text|modernbert-embed": {
        "query": "search_query: ",
        "document": "search_document: ",
        "Clustering": "clustering: ",
        **dict.fromkeys(_CLASSES.split(), "classification: "),
    },
}
# What models call their prompts, without separators and in lower case. The plainest name wins.
_SEARCH = "(retrieval|search|websearch|s2p|asymmetric)"
_NAMES: dict[Role, tuple[str, ...]] = {
    "query": ("query", f"{_SEARCH}?(query|queries|question){_SEARCH}?", _SEARCH),
    "document": ("document", "passage", "corpus", f"{_SEARCH}?(doc|document|passage)s?{_SEARCH}?"),
}
_OTHER_USES = re.compile("classif|cluster|s2s|sts|similar|matching|separation|bitext|summar|rerank")


@dataclass(frozen=True)
class Purpose:
    """One of MTEB's tasks, which has a say in the prompts."""

    name: str
    type: str
    instruction: str | Mapping[str, str]
    #: What the task takes each role's inputs for. None is either side of a symmetric task.
    sides: Mapping[Role, Role | None]


#: The task for which rankers are being fitted, if it is one of MTEB's.
purpose: ContextVar[Purpose | None] = ContextVar("purpose", default=None)


def prompt_for(
    checkpoint: Checkpoint, role: Role, given: Mapping[str, str], task: Purpose | None
) -> str:
    """The prompt that is given for this role, or stored with the model, or else its family's."""
    settings = checkpoint.settings("config_sentence_transformers.json")
    stored = {name: prompt for name, prompt in (settings.get("prompts") or {}).items() if prompt}
    default = stored.get(settings.get("default_prompt_name"), "")
    side = task.sides[role] if task else role
    known = stored or _family(checkpoint)
    # MTEB's order: the task's name before its type, and each with the side before it is alone.
    own = [key + end for key in (task.name, task.type) for end in (f"-{side}", "")] if task else []
    if side and side in given:
        prompt = given[side]
    elif found := [known[key] for key in own if key in known]:
        prompt = found[0]
    elif side is None:
        instructed = given.get("query", known.get("query", ""))
        prompt = instructed if "{instruction}" in instructed else default
    elif task:
        # Asked for a side, the library does not fall back on the default prompt.
        prompt = named_prompt(checkpoint.location, known, side)
    else:
        prompt = named_prompt(checkpoint.location, known, side) or default
        if not (prompt or given):
            _refuse_unknown(checkpoint, stored)
    instruction = task.instruction if task else _WEB_SEARCH
    if not isinstance(instruction, str):
        instruction = instruction.get(side or "", "")
    if "{instruction}" in prompt:
        return instruction and prompt.replace("{instruction}", instruction)
    return prompt


def named_prompt(model: str, prompts: Mapping[str, str], role: Role) -> str:
    """The prompt whose name says that it is for this role in search, or ""."""
    for pattern in _NAMES[role]:
        found = {key: prompts[key] for key in prompts if re.fullmatch(pattern, _plain(key))}
        if len(set(found.values())) > 1:
            raise _ask(model, found)
        if found:
            return found.popitem()[1]
    return ""


def _refuse_unknown(checkpoint: Checkpoint, stored: Mapping[str, str]) -> None:
    known = "|".join(_NAMES["query"] + _NAMES["document"])
    if not all(re.fullmatch(known, key) or _OTHER_USES.search(key) for key in map(_plain, stored)):
        raise _ask(checkpoint.location, stored)


def _ask(model: str, prompts: Mapping[str, str]) -> InputError:
    listed = ", ".join(f"{name} ({prompt!r})" for name, prompt in prompts.items())
    return InputError(
        f"The names of the prompts stored with {model} do not say which to search "
        f'with: {listed}. Pass their texts as query_prompt and document_prompt, or "" for none.'
    )


def _plain(name: str) -> str:
    return re.sub(r"[\W_]|prompt|prefix", "", name.lower())


def _family(checkpoint: Checkpoint) -> dict[str, str]:
    names = checkpoint.lineage() if kind_of(checkpoint) == "dense" else ""
    return next((each for name, each in _FAMILIES.items() if re.search(rf"\b({name})", names)), {})
