"""A prompt whose data stays data, and a chat endpoint in the OpenAI format to send it to."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter

from heldout.errors import HeldoutError, InputError
from heldout.labelling.endpoints import fits_a_header, is_local, is_web_address

#: Longer texts are cut, and counted. This is about 5,000 tokens of English.
LONGEST_TEXT = 20_000
_CONNECTIONS = 256
# How chat templates end a turn. Servers take these for control tokens wherever they stand.
_TURN_MARK = re.compile(r"<(?=[|\uff5c]|/?s>|\w+_of_turn>|</?SYS>)|\[(?=/?INST\])")
_WRONG_FOR_EVERY_CALL = {
    401: "Name the variable that holds its key with --key-variable",
    403: "Check the key",
    404: "Check the address, which usually ends in /v1, and the model's name",
    405: "Check the address, which usually ends in /v1",
}


class Prompt(NamedTuple):
    instructions: str
    #: Users' texts by role. They are sent as one JSON object, which they cannot break out of.
    texts: Mapping[str, str]
    question: str
    images: tuple[str, ...] = ()

    @property
    def message(self) -> str:
        data = json.dumps(self.texts, ensure_ascii=False)
        if "<" in data or "INST]" in data:  # far quicker than the search
            data = _TURN_MARK.sub(lambda mark: f"\\u{ord(mark[0]):04x}", data)
        return f"{data}\n\n{self.question}"

    def __str__(self) -> str:
        return f"{self.instructions}\n\n{self.message}"


class Refused(HeldoutError):
    """The endpoint gave no answer to this prompt, though it may answer others."""


@dataclass(frozen=True)
class Chat:
    """A chat endpoint in the OpenAI format: `Chat("http://localhost:11434/v1", "llama3.1")`.

    `options` go into each request. The temperature is 0 unless they change it, or make it None.
    """

    url: str
    model: str
    key: str | None = field(default=None, repr=False)
    options: Mapping[str, Any] = field(default_factory=dict)
    timeout: float = 300

    def __post_init__(self) -> None:
        if not is_web_address(self.url):
            raise InputError("The address must look like http://localhost:11434/v1, with no login.")
        if self.key and not fits_a_header(self.key):
            raise InputError("The key has characters that no key has. Copy it again.")

    @cached_property
    def _session(self) -> requests.Session:
        """Keeps its connections open, which spares each call a handshake."""
        session = requests.Session()
        session.trust_env = not is_local(self.url)
        session.mount(f"{urlsplit(self.url).scheme}://", HTTPAdapter(pool_maxsize=_CONNECTIONS))
        return session

    def __call__(self, prompt: Prompt) -> str:
        images = [{"type": "image_url", "image_url": {"url": uri}} for uri in prompt.images]
        content = [*images, {"type": "text", "text": prompt.message}] if images else prompt.message
        messages = [
            {"role": "system", "content": prompt.instructions},
            {"role": "user", "content": content},
        ]
        body = {"temperature": 0, **self.options, "model": self.model, "messages": messages}
        address = urlsplit(self.url)
        path = address.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        reply = self._session.post(
            address._replace(path=path).geturl(),
            json={name: value for name, value in body.items() if value is not None},
            headers={"Authorization": f"Bearer {self.key}"} if self.key else {},
            timeout=self.timeout,
            allow_redirects=False,  # the documents go only where the user said
        )
        if advice := _WRONG_FOR_EVERY_CALL.get(reply.status_code):
            raise InputError(f"The endpoint answered HTTP {reply.status_code}. {advice}.")
        if reply.status_code not in (400, 413, 422):
            reply.raise_for_status()
        try:
            choice = reply.json()["choices"][0]
            text = choice["message"]["content"]
        except (LookupError, TypeError, ValueError):
            said = reply.text.replace(self.key, "<key>") if self.key else reply.text
            raise Refused(f"HTTP {reply.status_code} with no answer: {said[:200]!r}.") from None
        # An answer that was cut off may end on a grade that it was about to reject.
        return text if isinstance(text, str) and choice.get("finish_reason") != "length" else ""
