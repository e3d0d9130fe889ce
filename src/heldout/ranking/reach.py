"""How far down a `Searcher`'s lists really went."""

from dataclasses import dataclass, field

from heldout.errors import plural


@dataclass
class Reach:
    """Filled in during a run. A service that caps its results does not say so, but it shows."""

    #: The results wanted for each query.
    depth: int = 0
    #: The lengths of all answers.
    lengths: set[int] = field(default_factory=set)
    #: For each query asked: if its list ended too soon, that list's length and its allowed items.
    ends: dict[str, tuple[int, int] | None] = field(default_factory=dict)
    #: The lengths of lists that were mostly of items outside the query's candidates.
    unfiltered: set[int] = field(default_factory=set)

    @property
    def cap(self) -> int | None:
        """The length at which several lists ended too soon, if none was ever longer."""
        if not (ended := self._allowed_in_longest()) or len(ended) < min(2, len(self.ends)):
            return None
        return max(self.lengths) or None

    def notices(self) -> list[str]:
        found = []
        if (cap := self.cap) and (
            short := sum(kept < min(cap, self.depth) for kept in self._allowed_in_longest())
        ):
            found.append(
                f"No search gave more than {plural(cap, 'result')}. Without seen and other barred "
                f"items, that left {plural(short, 'query')} fewer than {min(cap, self.depth):,}. "
                "Apply queries.excluded and queries.candidates in the search."
            )
        if self.unfiltered:
            found.append(
                f"It took up to {max(self.unfiltered):,} results to find a query's candidates. "
                "Apply queries.candidates in the search."
            )
        return found

    def _allowed_in_longest(self) -> list[int]:
        longest = max(self.lengths, default=0)
        return [end[1] for end in self.ends.values() if end and end[0] == longest]
