"""A copy of the repository at a git ref, beside today's data. The repository is only read."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from heldout.errors import HeldoutError, InputError
from heldout.helpers.git import git
from heldout.plugin.ref.lending import Lender, link

#: Folders above the repository that are mirrored too, for paths such as `../data`.
_ANCESTORS = 3


@dataclass(frozen=True)
class Checkout:
    """Plain values, so that it can be sent to xdist's workers."""

    label: str
    commit: str
    tree: str
    copy: str
    #: Today's name of each file that has been renamed since.
    moved: dict[str, str]
    #: The working tree's files and folders that the copy was lent, and those of them left empty.
    lent: set[str]
    empty: set[str]
    #: Patterns of the files that both sides may read.
    shared_data: list[str]
    made: float

    def original(self, path: Path) -> Path:
        """Where a path leads. What was lent leads to the working tree, by a link or not."""
        path = path.resolve()
        inner = path.relative_to(self.copy) if path.is_relative_to(self.copy) else None
        lent = inner and any(each.as_posix() in self.lent for each in (inner, *inner.parents))
        return Path(self.tree, inner) if inner and lent else path

    def counterpart(self, path: Path) -> Path:
        """Where a path of the working tree is in the copy. Any other path is itself."""
        inside = path.is_relative_to(self.tree)
        return Path(self.copy, path.relative_to(self.tree)) if inside else path

    def name_of(self, path: Path) -> str:
        """What a file of either side is called today, from the repository's root."""
        path = path.resolve()
        if path.is_relative_to(self.copy):
            name = path.relative_to(self.copy).as_posix()
            return self.moved.get(name, name)
        return (path.relative_to(self.tree) if path.is_relative_to(self.tree) else path).as_posix()


def check_out(ref: str, within: Path, scratch: Path, shared_data: list[str]) -> Checkout:
    """Copy the repository that `within` belongs to, as it is at `ref`, to under `scratch`."""
    try:
        tree = Path(git(within, "rev-parse", "--show-toplevel")).resolve()
    except HeldoutError as error:
        raise InputError(f"--heldout-against needs a git repository. {error}") from error
    commit = _commit(tree, ref)
    own = Path(__file__).resolve().parents[2]
    if own.is_relative_to(tree) and git(tree, "diff", "--name-only", commit, "--", str(own)):
        raise InputError(
            f"heldout's own code is in this repository, and differs at {ref}. Both sides must be "
            "measured by one heldout, so use committed baselines for this change."
        )
    copy = scratch / "mirror"
    try:
        for ancestor in reversed([tree, *tree.parents][: min(_ANCESTORS, len(tree.parents))]):
            copy.mkdir(parents=True, exist_ok=True)
            siblings = ancestor.parent.iterdir() if os.access(ancestor.parent, os.R_OK) else ()
            for sibling in (s for s in siblings if s != ancestor and s.name != ".git"):
                with suppress(OSError):
                    link(sibling, copy / sibling.name)
            copy /= ancestor.name
        _export(tree, commit, copy, scratch / "index")
        (lender := Lender(tree, copy, shared_data)).lend_all()
    except OSError as error:
        raise HeldoutError(f"Could not copy {ref} to {scratch}: {error}") from error
    short = commit[:7]
    label = f"the ref {short}" if commit.startswith(ref) else f"the ref {ref} ({short})"
    options = "-z", "--name-status", "--find-renames", "--diff-filter=R"
    renames = git(tree, "diff-index", *options, commit, "--", "*.py").split("\0")
    moved = dict(zip(renames[1::3], renames[2::3], strict=True))
    files = moved, lender.lent, lender.empty, shared_data
    return Checkout(label, commit, str(tree), str(copy), *files, time.time())


def _commit(tree: Path, ref: str) -> str:
    try:
        return git(tree, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    except HeldoutError as error:
        fix = "Check its spelling, or fetch it: a remote's branch is origin/NAME after `git fetch`."
        if git(tree, "rev-parse", "--is-shallow-repository") == "true":
            fix = (
                "This is a shallow clone, which may lack it. Run `git fetch --unshallow origin "
                "'+refs/heads/*:refs/remotes/origin/*'` and name origin/BRANCH, or give "
                "actions/checkout `fetch-depth: 0`."
            )
        raise InputError(f"git knows no commit {ref!r}. {fix}") from error


def _export(repository: Path, commit: str, target: Path, index: Path) -> None:
    """Through an index of our own. Unlike `git archive`, this leaves no file out."""
    target.mkdir(parents=True, exist_ok=True)
    git(repository, "-c", "core.splitIndex=false", "read-tree", commit, index=index)
    git(repository, "checkout-index", "--all", f"--prefix={target.as_posix()}/", index=index)
    for entry in git(repository, "ls-files", "--stage", "-z", index=index).split("\0"):
        facts, _, name = entry.partition("\t")
        if facts.startswith("160000") and (repository / name / ".git").exists():  # a submodule
            _export(repository / name, facts.split()[1], target / name, index)
