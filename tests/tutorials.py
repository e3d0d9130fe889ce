"""Following a page of docs/tutorials from its text."""

import re
from pathlib import Path

TUTORIALS = Path(__file__).parents[1] / "docs" / "tutorials"
_BLOCK = re.compile(r"(?:\[`(\S+\.py)`\]\(\S+\):\n\n)?```(\w+)\n(.*?)```", re.S)
# The tests have heldout already, and bring the data themselves.
_NEEDS_THE_NETWORK = ("pip ", "git clone", "python get_orders.py")


def steps(name):
    """Each block of the page: the file that it is to be saved as, its language and its text."""
    return _BLOCK.findall((TUTORIALS / f"{name}.md").read_text("utf-8"))


def follow(name, project):
    """Does what the page says, and yields each console block's shown lines with the real run."""
    for path, language, text in steps(name):
        if path:
            project.write(path, text)
        elif language == "diff":
            old, new = (line[1:] for line in text.splitlines())
            (edited,) = (f for f in project.path.glob("adapters/*.py") if old in f.read_text())
            project.edit(edited, old, new)
        elif language == "console":
            command, *shown = text.splitlines()
            yield [line for line in shown if line != "..."], project.shell(command[2:])
        elif language == "sh" and not any(words in text for words in _NEEDS_THE_NETWORK):
            done = project.shell(text)
            assert done.returncode == 0, done.stdout
