"""The jobs that a team shares, each for a run of shards or of columns."""

from dataclasses import dataclass

from fastclf._compute import simd
from fastclf._compute.tracing import Variable, either, loop, when
from fastclf._compute.values import Index, Memory, Value
from fastclf.ensemble._boosting._kernels import gradients, histograms, layout, partition
from fastclf.ensemble._boosting._kernels.histograms import Run, Units, bin_at
from fastclf.ensemble._boosting._kernels.layout import (
    PADDING,
    WHOLE_TREE,
    Binned,
    Extras,
    Rounds,
    Rules,
    Samples,
    SparseCells,
    Workspace,
)
from fastclf.ensemble._boosting._kernels.records import Job, Node, Split
from fastclf.ensemble._boosting._kernels.splits import Search

_BUILT_COLUMNS = 32  # at once, so that their histograms are still in the cache when searched


@dataclass
class Member:
    """What the leader and the workers of a team all know."""

    binned: Binned[Memory]
    samples: Samples[Memory]
    rules: Rules
    extras: Extras[Memory] | None
    space: Workspace[Memory]
    rounds: Rounds[Memory]

    @property
    def job(self) -> Job:
        return Job(self.space.job, 0)

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.binned.cells, SparseCells)

    @property
    def units(self) -> Units:
        return Units(self.job.gradient_unit, self.job.hessian_unit, self.rules.count_bits)

    def node(self, index: Index) -> Node:
        return Node(self.space.nodes, index)

    def split(self, index: Index) -> Split:
        return Split(self.space.splits, index)

    def offer(self, worker: Index, side: Index) -> Split:
        return Split(self.space.offers, 2 * worker + side)


class Worker(Member):
    def __init__(self, member: Member, worker: Value) -> None:
        super().__init__(**vars(member))
        self._worker = worker

    def work(self, task: Value, n_tasks: Value) -> None:
        job, kind = self.job, self.job.kind
        start, stop = (job.first_item + at * job.n_items // n_tasks for at in (task, task + 1))
        by_columns, size = kind == layout.SEARCH_COLUMNS, _BUILT_COLUMNS
        for item in loop(start, stop, simd.select(by_columns, size, 1)):
            with when(kind == layout.SPLIT_SHARDS):
                self._split(item)
            # One copy of the code builds a shard's histogram, or that of some columns.
            end = simd.minimum(item + size, stop)
            shards = (
                simd.select(by_columns, 0, item),
                simd.select(by_columns, self.samples.n_training_shards, item + 1),
            )
            columns = (
                simd.select(by_columns, item, 0),
                simd.select(by_columns, end, self.binned.n_bins.size),
            )
            with when(
                simd.select(job.by_shards != 0, layout.SPLIT_SHARDS, layout.SEARCH_COLUMNS) == kind
            ):
                self._build(shards, columns)
            with when(by_columns):
                self._search(item, end)
            with when(kind == layout.UPDATE_SHARDS):
                self._update(item)
            with when(kind == layout.RENEW_SHARDS):
                block = self.space.blocks.view((self._worker, 0))
                gradients.renew(self.samples, item, self.rounds.losses, job.round, block)

    def _run(self, leaf: Index, shard: Value) -> Run:
        first, ranges = self.samples.shards[shard], self.space.ranges
        order = self.space.order.view(first + PADDING * shard)
        return Run(first, order, ranges[leaf, shard, 0] + 0, ranges[leaf, shard, 1] + 0)

    def _gradients(self) -> Memory:
        return self.samples.gradients.view((self.job.output, 0, 0))

    def _split(self, shard: Value) -> None:
        """Divide a node's rows, or gather all in the root."""
        space, divided, cells = self.space, self.job.divided, self.binned.cells
        first, end = self.samples.shards[shard], self.samples.shards[shard + 1]
        with when(divided == WHOLE_TREE):
            space.ranges[0, shard, 0], space.ranges[0, shard, 1] = 0, end - first
            partition.number_rows(self._run(0, shard).order, end - first)
            with when(shard < self.samples.n_training_shards):
                totals = histograms.total_rows(self._gradients(), first, end, self.units)
                simd.store(space.totals, 2 * shard, totals)
        with when(divided >= 0):
            node, column = self.node(divided), self.split(divided).column
            run, spare = self._run(node.leaf, shard), space.spare_rows.view((self._worker, 0))
            middle = Variable(run.start)
            if isinstance(cells, SparseCells):
                bins, common = (
                    space.spread_bins.view((self._worker, 0)),
                    self.binned.common_bins[column],
                )
                with when(run.start < run.stop):
                    partition.flip_cells(cells, column, common, first, end, bins)
                    middle.value = partition.partition(bins, space.goes_left, run, spare)
                    partition.flip_cells(cells, column, common, first, end, bins)
            else:
                bins = cells.by_column.view((column, first))
                middle.value = partition.partition(bins, space.goes_left, run, spare)
            right = self.node(node.left + 1).leaf
            space.ranges[right, shard, 0], space.ranges[right, shard, 1] = middle.value, run.stop
            space.ranges[node.leaf, shard, 1] = middle.value

    def _build(self, shards: tuple[Value, Value], columns: tuple[Value, Value]) -> None:
        partial = self.space.partials.view((self._worker, 0))
        for shard in loop(shards[0], simd.minimum(shards[1], self.samples.n_training_shards)):
            run = self._run(self.node(self.job.built).leaf, shard)
            with when(run.start < run.stop):
                histograms.add_rows(
                    self.binned, columns, self._gradients(), run, self.units, partial
                )

    def _search(self, start: Value, stop: Value) -> None:
        """Complete some columns of one or two nodes' histograms, and offer their best splits."""
        job, space, first_bins = self.job, self.space, self.binned.first_bins
        built, n_nodes = self.node(job.built), simd.select(job.sibling >= 0, 2, 1)
        sibling = self.node(simd.select(job.sibling >= 0, job.sibling, job.built))
        with when(job.by_shards != 0):
            histograms.collect(space.partials, self._worker, first_bins[start], first_bins[stop])
        for column in loop(start, stop):
            first, common = first_bins[column], self.binned.common_bins[column]
            own, other = (space.histograms.view((n.slot, 2 * first)) for n in (built, sibling))
            partial, size = (
                space.partials.view((self._worker, 2 * first)),
                first_bins[column + 1] - first,
            )
            histograms.move_bins(partial, size, common, built.totals, own, other)
            for side in loop(0, n_nodes):
                node = self.node(simd.select(side == 0, built.row, sibling.row))
                bins = space.histograms.view((node.slot, 2 * first))
                # One child has none of the common bin's rows.
                n_others = self.units.n_rows(node.totals - bin_at(bins, common))
                with when((node.is_open != 0) & (n_others >= self.rules.min_rows)):
                    self._search_column(node, side, column, bins)

    def _search_column(self, node: Node, side: Value, column: Value, bins: Memory) -> None:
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
                for at in loop(run.start, run.stop):
                    scores[run.order[at]] += value
                with when(is_weighed):
                    cover = Variable(0.0)
                    for at in loop(run.start, run.stop):
                        cover.value += samples.weights[run.first_row + run.order[at]]
                    self.space.covers[shard, node.leaf] = cover.value
