"""Putting prompts to a model: several at once, again on failure, and never twice."""

import inspect
import json
import random
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from heldout.errors import HeldoutError, InputError, plural
from heldout.labelling.models.chat import Chat, Prompt
from heldout.parallel import progress
from heldout.parallel.retrying import Calls
from heldout.qrels.labels.merging import is_model
from heldout.qrels.labels.store import writing_to
from heldout.task.fingerprint import digest

ANSWERS = "model-answers.jsonl"
_FAILURES_IN_A_ROW = 3
_CHAT_CONCURRENCY = 4


@dataclass(frozen=True)
class Model:
    """A language model, and how to call it.

    Args:
        function: A `Chat`, or a function from a prompt to the answer. A judge may instead take
            a query and a document. For images it also takes `images=`, a list of data URIs.
        name: Recorded with its work. By default that of the chat's model or of the function.
        concurrency: The most calls at once: by default 4 to a chat, and 1 to a function.
        retries: How often to repeat a call that met a rate limit or a passing failure.
    """

    function: Callable[..., Any]
    name: str | None = None
    concurrency: int | None = None
    retries: int = Calls.retries

    def __str__(self) -> str:
        """The annotator's name, which marks its grades as a model's."""
        own = getattr(self.function, "__name__", type(self.function).__name__)
        name = self.name or (self.function.model if isinstance(self.function, Chat) else own)
        # The name is published, and the folders of a local model's path should not be.
        name = PurePath(name).name if re.match(r"[/~.]|\w:\\", name) else name
        name = re.sub(r"[@\s]+", "-", name)
        return name if is_model(name) else f"model-{name}"

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def prompted(self) -> bool:
        """Whether it takes a prompt, and not a query and a document."""
        parameters = self._signature.parameters.values()
        return (
            sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters) != 2
        )

    def __call__(self, prompt: Prompt) -> str:
        if isinstance(self.function, Chat):
            return self.function(prompt)
        texts = [str(prompt)] if self.prompted else prompt.texts.values()
        images = {"images": list(prompt.images)} if prompt.images else {}
        try:
            self._signature.bind(*texts, **images)
        except TypeError as error:
            raise InputError(
                f"{self} must take a prompt, or a query and a document"
                f"{', and images=' if images else ''} ({error})."
            ) from error
        answer = self.function(*texts, **images)
        if inspect.iscoroutine(answer):
            import asyncio

            answer = asyncio.run(answer)
        return json.dumps(answer) if isinstance(answer, dict) else str(answer)


class Answers:
    """A model's answers in a folder. Each is on disk as soon as it comes, so none is paid twice."""

    def __init__(
        self, folder: Path, model: Model, prompts: list[Prompt], again: Callable[[str], bool]
    ) -> None:
        """A prompt is `needed` if it has no answer, or one to ask for `again`."""
        self._path, self._model, self._name = folder / ANSWERS, model, str(model)
        self._keys = [digest([self._name, str(prompt), prompt.images]) for prompt in prompts]
        self._known: dict[str, str] = {}
        self._read()
        self.needed = {
            key: prompt
            for key, prompt, answer in zip(self._keys, prompts, self.given(), strict=True)
            if answer is None or again(answer)
        }

    def given(self) -> list[str | None]:
        """Each prompt's answer without any reasoning before it, or None if there is none yet."""
        answers = map(self._known.get, self._keys)
        return [a and a.rpartition("</think>")[2].partition("<think>")[0].strip() for a in answers]

    def bill(self) -> str:
        calls, size = (
            plural(len(self.needed), "call"),
            sum(len(str(p)) for p in self.needed.values()),
        )
        return f"{calls} to {self._name}, with {size:,} characters in all."

    def ask(self) -> None:
        """A prompt that fails stays unanswered. A few failures in a row end the work."""
        prompts = self.needed
        model, lock, failures = self._model, threading.Lock(), list[Exception]()
        usual = _CHAT_CONCURRENCY if isinstance(model.function, Chat) else 1
        together = Calls(usual if model.concurrency is None else model.concurrency, retries=0)
        persistent = Calls(retries=model.retries)

        def ask_one(key: str) -> None:
            try:
                _, answer = next(persistent.each(model, [prompts[key]], self._name))
            except InputError:
                raise
            except Exception as error:
                failures.append(error)
                if len(failures) < min(_FAILURES_IN_A_ROW, len(prompts)):
                    return
                cause = error if isinstance(error, HeldoutError) else repr(error)
                raise HeldoutError(
                    f"Stopped after {plural(len(failures), 'failure')} in a row. The answers so "
                    f"far are kept, so run it again to go on. The last failure: {cause}"
                ) from error
            line = {"key": key, "model": self._name, "answer": answer}
            with lock, self._path.open("a", encoding="utf-8") as file:
                # The line break goes first, in case a killed run left half a line.
                file.write("\n" + json.dumps(line))
                self._known[key] = answer
                failures.clear()

        with writing_to(self._path), progress(f"Asking {model}", len(prompts), "call") as bar:
            before = dict(self._known)
            self._read()  # Another run may have held the lock.
            left = [key for key in prompts if self._known.get(key) == before.get(key)]
            # In a new order each time, or a few prompts that always fail would block the rest.
            for _ in together.each(ask_one, random.Random().sample(left, len(left)), model):
                bar.update()

    def _read(self) -> None:
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(KeyError, TypeError, ValueError):
                entry = json.loads(line)
                self._known[entry["key"]] = entry["answer"]
