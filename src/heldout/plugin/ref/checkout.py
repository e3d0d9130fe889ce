"""A copy of the repository at a git ref, beside today's data. The repository is only read."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from heldout.errors import HeldoutError, InputError
from heldout.helpers.git import git

#: Small files are copied, so that the ref cannot write to today's. The rest are linked.
_LARGEST_COPIED, _MOST_COPIED = 32 << 20, 256 << 20
_MOST_ENTRIES = 2000
#: Folders above the repository that are mirrored too, for paths such as `../data`.
_ANCESTORS = 3
_CODE = (".py", ".pyc", ".so", ".pyd")
_CACHES = ("__pycache__", ".pytest_cache")


@dataclass(frozen=True)
class Checkout:
    """Plain text, so that it can be sent to xdist's workers."""

    label: str
    commit: str
    tree: str
    copy: str
    #: Today's name of each file that has been renamed since.
    moved: dict[str, str]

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


def check_out(ref: str, within: Path, scratch: Path) -> Checkout:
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
                (copy / sibling.name).symlink_to(sibling)
            copy /= ancestor.name
        _export(tree, commit, copy, scratch / "index")
        _Lender().lend_all(tree, copy)
    except OSError as error:
        raise HeldoutError(f"Could not copy {ref} to {scratch}: {error}") from error
    short = commit[:7]
    label = f"the ref {short}" if commit.startswith(ref) else f"the ref {ref} ({short})"
    options = "-z", "--name-status", "--find-renames", "--diff-filter=R"
    renames = git(tree, "diff-index", *options, commit, "--", "*.py").split("\0")
    moved = dict(zip(renames[1::3], renames[2::3], strict=True))
    return Checkout(label, commit, str(tree), str(copy), moved)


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


class _Lender:
    """Gives the copy the files that git does not track, which is where the data usually is."""

    def __init__(self) -> None:
        self._budget = _MOST_COPIED

    def lend_all(self, tree: Path, copy: Path) -> None:
        def others(*options: str) -> list[str]:
            listing = git(tree, "ls-files", "-z", "--others", "--exclude-standard", *options)
            return [name for name in listing.split("\0") if name]

        for name in others("--ignored", "--directory"):
            self._lend(tree / name, copy / name)
        # Code that is new on this branch is no part of the ref.
        for name in (name for name in others() if not name.endswith(_CODE)):
            if not os.path.lexists(copy / name):
                self._lend(tree / name, copy / name)

    def _lend(self, source: Path, target: Path) -> None:
        if source.name in _CACHES or not source.exists() or target.is_symlink():
            return
        if any(parent.is_symlink() or parent.is_file() for parent in target.parents):
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir() and not source.is_symlink():
            entries = list(source.iterdir())
            tool = source.name == "node_modules" or source.name.startswith(".")
            whole = tool or len(entries) > _MOST_ENTRIES or (source / "pyvenv.cfg").exists()
            if target.is_dir() or not (whole or target.exists()):
                target.mkdir(exist_ok=True)
                for entry in entries:
                    self._lend(entry, target / entry.name)
                return
        # Code is only ever linked, so that importing it shows whose it is.
        code = source.name.endswith(_CODE)
        if target.is_dir() or (code and target.exists()):
            return
        target.unlink(missing_ok=True)
        size = source.stat().st_size
        if source.is_file() and not code and size <= min(_LARGEST_COPIED, self._budget):
            self._budget -= size
            shutil.copy2(source, target)
        else:
            target.symlink_to(source, source.is_dir())
