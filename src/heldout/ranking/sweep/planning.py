"""What all the jobs of a sweep share: the device, the route, the screen, and the sizes of work."""

from heldout import parallel
from heldout.helpers.arrays import Array
from heldout.ranking.device import device_for, free_bytes
from heldout.ranking.jobs import Job, Ranking, Wanted
from heldout.ranking.sweep.screening import screen_for
from heldout.ranking.sweep.sweeping import Sweep
from heldout.ranking.sweep.tiles import Tiling
from heldout.ranking.vectors import HEAD_BYTES, Route, Survey

_TILING = Tiling(first=512, widest=4096, cells=1 << 20)
_DEVICE_TILING = Tiling(first=2048, widest=1 << 16, cells=1 << 28)
_MANY_PAIRS = 10
_USUAL_DIMENSIONS = 96
# Many queries to a job, since most may stop early.
_LEAST_HEIGHT, _MOST_HEIGHT = 128, 1 << 14
# A job's pairs and the places in its top lists.
_KEPT_AT_ONCE, _KEPT_ON_DEVICE = 1 << 17, 1 << 21
# With fewer queries than this, a large catalogue is shared out as well.
_ENOUGH_QUERIES = 8192
_ITEMS_PER_JOB = 1 << 18


class Plan:
    def __init__(
        self,
        items: Array,
        facts: Survey,
        twin: Array | None,
        queries: Array,
        excluded: int,
        needs: Wanted,
    ) -> None:
        """`excluded` is the usual number of a query's excluded items."""
        self.device = device = device_for(len(queries) * items.size)
        stops = bool(needs.cutoff or not needs.pairs_per_query)
        # Sorted vectors also have tighter margins, but past the head each job must gather them.
        by_length = stops or items.nbytes < HEAD_BYTES
        self._route = Route(items, facts, twin, queries.dtype, by_length, device)
        depth = max(needs.cutoff or 1, needs.k)
        self._screen = screen_for(self._route, queries, depth, excluded) if stops else None

        first, widest, cells = _DEVICE_TILING if device else _TILING
        # Each tile has a cost for each pair and list, and a query with many pairs stops late.
        widest *= 2 if needs.pairs_per_query > _MANY_PAIRS and not device else 1
        first *= max(int(needs.pairs_per_query), needs.k // 100, 1) if stops else widest
        if device:
            # Half of the device is for the items. Sorting a tile takes several times its size.
            cells = min(free_bytes(device) // (32 * queries.itemsize), cells)
        else:  # BLAS repacks a tile's vectors for each block, so wide ones repay taller blocks
            cells *= min(max(items.shape[1] // _USUAL_DIMENSIONS, 1), 4)
        self._tiling = Tiling(first, widest, cells)

        kept = 1 + needs.k * needs.lists_per_query + needs.pairs_per_query + excluded / 8
        height = min(int((_KEPT_ON_DEVICE if device else _KEPT_AT_ONCE) / kept) + 1, _MOST_HEIGHT)
        #: The queries and the items of one job.
        self.shape = (
            (height, len(items)) if device else _for_cores(len(queries), len(items), height)
        )

    def place(self, job: Job, needs: Wanted) -> Ranking:
        return Sweep(self._route, self._tiling, job, needs).run(self._screen)


def _for_cores(n_queries: int, n_items: int, height: int) -> tuple[int, int]:
    if n_items > _ITEMS_PER_JOB and n_queries < _ENOUGH_QUERIES:
        return height, _ITEMS_PER_JOB
    # Every core gets the same number of jobs.
    jobs = -(-n_queries // (height * parallel.cores())) * parallel.cores()
    return max(-(-n_queries // jobs), min(height, _LEAST_HEIGHT)), n_items
