"""The jobs that a team shares, each for a run of shards or of columns."""

from collections.abc import Iterator
from dataclasses import dataclass

from fastclf._compute import simd
from fastclf._compute.tracing import Variable, either, loop, when
from fastclf._compute.values import Index, Memory, Value
from fastclf.ensemble._boosting._kernels import gradients, histograms, layout, partition
from fastclf.ensemble._boosting._kernels.bundles import take_margin
from fastclf.ensemble._boosting._kernels.histograms import ShardRows, Units, bin_at
from fastclf.ensemble._boosting._kernels.layout import (
    BUNDLE_STRIDE,
    PADDING,
    WHOLE_TREE,
    Binned,
    Extras,
    Rounds,
    ScoredRows,
    SparseBins,
    SplitRules,
    TeamSpace,
)
from fastclf.ensemble._boosting._kernels.records import BinSplit, GrowingNode, TeamJob
from fastclf.ensemble._boosting._kernels.splits import Search

_BUILT_BUNDLES = 40  # at once, so that their histograms are still in the cache when searched


@dataclass
class TeamState:
    """What the leader and the workers of a team all know."""

    binned: Binned[Memory]
    samples: ScoredRows[Memory]
    rules: SplitRules
    extras: Extras[Memory] | None
    space: TeamSpace[Memory]
    rounds: Rounds[Memory]

    @property
    def job(self) -> TeamJob:
        return TeamJob(self.space.job, 0)

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.binned.cells, SparseBins)

    @property
    def n_bundles(self) -> Value:
        """A sparse column counts as one."""
        cells = self.binned.cells
        return self.binned.n_bins.size if isinstance(cells, SparseBins) else cells.by_row.shape[1]

    @property
    def units(self) -> Units:
        return Units(self.job.gradient_unit, self.job.hessian_unit, self.rules.count_bits)

    def node(self, index: Index) -> GrowingNode:
        return GrowingNode(self.space.nodes, index)

    def split(self, index: Index) -> BinSplit:
        return BinSplit(self.space.splits, index)

    def offer(self, worker: Index, side: Index) -> BinSplit:
        return BinSplit(self.space.offers, 2 * worker + side)


class Worker(TeamState):
    def __init__(self, member: TeamState, worker: Value) -> None:
        super().__init__(**vars(member))
        self._worker = worker

    def work(self, task: Value, n_tasks: Value) -> None:
        job, kind = self.job, self.job.kind
        start, stop = (job.first_item + at * job.n_items // n_tasks for at in (task, task + 1))
        by_columns, size = kind == layout.SEARCH_COLUMNS, _BUILT_BUNDLES
        for item in loop(start, stop, simd.select(by_columns, size, 1)):
            with when(kind == layout.SPLIT_SHARDS):
                self._split(item)
            # One copy of the code builds a shard's histogram, or that of some columns.
            end, n_shards = simd.minimum(item + size, stop), self.samples.n_training_shards
            shards = simd.select(by_columns, 0, item), simd.select(by_columns, n_shards, item + 1)
            bundles = simd.select(by_columns, item, 0), simd.select(by_columns, end, self.n_bundles)
            with when(simd.select(job.by_shards != 0, kind == layout.SPLIT_SHARDS, by_columns)):
                self._build(shards, bundles)
            with when(by_columns):
                self._search(item, end)
            with when(kind == layout.UPDATE_SHARDS):
                self._update(item)
            with when(kind == layout.RENEW_SHARDS):
                block = self.space.blocks.view((self._worker, 0))
                gradients.renew(self.samples, item, self.rounds.losses, job.round, block)

    def _run(self, leaf: Index, shard: Value) -> ShardRows:
        first, ranges = self.samples.shards[shard], self.space.ranges
        order = self.space.order.view(first + PADDING * shard)
        return ShardRows(first, order, ranges[leaf, shard, 0] + 0, ranges[leaf, shard, 1] + 0)

    def _gradients(self) -> Memory:
        return self.samples.gradients.view((self.job.output, 0, 0))

    def _split(self, shard: Value) -> None:
        """Divide a node's rows, or gather all in the root."""
        space, divided = self.space, self.job.divided
        first, end = self.samples.shards[shard], self.samples.shards[shard + 1]
        with when(divided == WHOLE_TREE):
            space.ranges[0, shard, 0], space.ranges[0, shard, 1] = 0, end - first
            partition.number_rows(self._run(0, shard).order, end - first)
            with when(shard < self.samples.n_training_shards):
                totals = histograms.FixedPoint(self.units).total(self._gradients(), first, end)
                simd.store(space.totals, 2 * shard, totals)
        with when(divided >= 0):
            node = self.node(divided)
            run = self._run(node.leaf, shard)
            middle = Variable(run.start)
            with when(run.start < run.stop):
                middle.value = self._partition(self.split(divided), run, end)
            right = self.node(node.left + 1).leaf
            space.ranges[right, shard, 0], space.ranges[right, shard, 1] = middle.value, run.stop
            space.ranges[node.leaf, shard, 1] = middle.value

    def _partition(self, split: BinSplit, run: ShardRows, end: Value) -> Value:
        cells, column, first = self.binned.cells, split.column, run.first_row
        spare = self.space.spare_rows.view((self._worker, 0))
        if isinstance(cells, SparseBins):
            bins = self.space.spread_bins.view((self._worker, 0))
            common = self.binned.common_bins[column]
            partition.flip_cells(cells, column, common, first, end, bins)
            start = partition.partition(bins, partition.by_cut(split, common), run, spare)
            partition.flip_cells(cells, column, common, first, end, bins)
            return start
        bins = cells.by_column.view((column, first))
        if self.extras is None:
            return partition.partition(bins, partition.by_cut(split, 0), run, spare)
        middle = Variable(0)
        with either(self.extras.is_categorical[column]) as (categories, numbers):
            with categories:
                test = partition.by_table(self.extras.goes_left)
                middle.value = partition.partition(bins, test, run, spare)
            with numbers:
                middle.value = partition.partition(bins, partition.by_cut(split, 0), run, spare)
        return middle.value

    def _build(self, shards: tuple[Value, Value], bundles: tuple[Value, Value]) -> None:
        partial, built = self.space.partials.view((self._worker, 0)), self.node(self.job.built)
        for shard in loop(shards[0], simd.minimum(shards[1], self.samples.n_training_shards)):
            run, pairs = self._run(built.leaf, shard), self._gradients()
            with when(run.start < run.stop):
                histograms.add_rows(self.binned, bundles, pairs, run, self.units, partial)

    def _built_columns(self, bundle: Value) -> Iterator[tuple[Value, Memory]]:
        """A run-time loop over a bundle's columns, each with the bins that the workers built."""
        cells, partials, first_bins = self.binned.cells, self.space.partials, self.binned.first_bins
        if isinstance(cells, SparseBins):
            first = first_bins[bundle]
            histograms.collect(partials, self._worker, first, first_bins[bundle + 1] - first)
            yield bundle, partials.view((self._worker, 2 * first))
            return
        start, stop = cells.bundle_starts[bundle], cells.bundle_starts[bundle + 1]
        first, spare = BUNDLE_STRIDE * bundle, BUNDLE_STRIDE * self.n_bundles
        with when(self.job.by_shards != 0):
            n_bins = cells.digits[start, 2] * cells.digits[start, 3]
            histograms.collect(partials, self._worker, first, n_bins)
        joint, is_alone = partials.view((self._worker, 2 * first)), stop == start + 1
        margin = partials.view((self._worker, 2 * simd.select(is_alone, first, spare)))
        for at in loop(start, stop):
            column, lowest, radix, place = (cells.digits[at, field] for field in range(4))
            with when(~is_alone):
                take_margin(joint, place, radix, margin.view(2 * lowest))
            yield column, margin
        histograms.take(joint, 0, 2)

    def _search(self, start: Value, stop: Value) -> None:
        """Complete some bundles of one or two nodes' histograms, and offer their best splits."""
        job, space, first_bins = self.job, self.space, self.binned.first_bins
        built, n_nodes = self.node(job.built), simd.select(job.sibling >= 0, 2, 1)
        sibling = self.node(simd.select(job.sibling >= 0, job.sibling, job.built))
        for bundle in loop(start, stop):
            for column, partial in self._built_columns(bundle):
                first, common = first_bins[column], self.binned.common_bins[column]
                own, other = (space.histograms.view((n.slot, 2 * first)) for n in (built, sibling))
                size = layout.padded_bins(self.binned.n_bins[column])
                histograms.move_bins(partial, size, common, built.totals, own, other)
                for side in loop(0, n_nodes):
                    node = self.node(simd.select(side == 0, built.row, sibling.row))
                    bins = space.histograms.view((node.slot, 2 * first))
                    # One child has none of the common bin's rows.
                    n_others = self.units.n_rows(node.totals - bin_at(bins, common))
                    with when((node.is_open != 0) & (n_others >= self.rules.min_rows)):
                        self._search_column(node, side, column, bins)

    def _search_column(self, node: GrowingNode, side: Value, column: Value, bins: Memory) -> None:
        extras, n_bins = self.extras, self.binned.n_bins[column]
        subject = node, self.offer(self._worker, side), column, self.rules, self.units
        if extras is None:
            Search(*subject, None).cut_numbers(bins, n_bins)
            return
        is_tried, direction = Variable(True), Variable(0)
        with when(extras.is_tried.size > 0):
            is_tried.value = extras.is_tried[side, column]
        with when(extras.directions.size > 0):
            direction.value = extras.directions[column]
        search = Search(*subject, (extras.directions.size > 0, direction.value))
        with when(is_tried.value), either(extras.is_categorical[column]) as (categories, numbers):
            with categories:
                room = extras.ranking.view((self._worker, 0))
                if not self.is_sparse:
                    search.cut_categories(bins, n_bins, self.job.noise, room)
            with numbers:
                search.cut_numbers(bins, n_bins)

    def _update(self, shard: Value) -> None:
        """Add a finished tree to the scores, and note its leaves' weights."""
        samples = self.samples
        is_weighed = (samples.weights.size > 0) & (shard < samples.n_training_shards)
        for index in loop(0, self.job.n_nodes):
            node = self.node(index)
            with when(node.left == 0):
                run, value = self._run(node.leaf, shard), node.value * self.rules.learning_rate
                scores = samples.scores.view((self.job.output, run.first_row))
                for at in loop(run.start, run.stop, unroll=True):
                    scores[run.order[at]] += value
                with when(is_weighed):
                    cover = Variable(0.0)
                    for at in loop(run.start, run.stop):
                        cover.value += samples.weights[run.first_row + run.order[at]]
                    self.space.covers[shard, node.leaf] = cover.value
