"""The three jobs that a team shares, each for a run of shards or of columns."""

from fastclf._compute import Array
from fastclf._compute.jit import helper
from fastclf.ensemble._boosting._kernels import histograms, partition
from fastclf.ensemble._boosting._kernels.gradients import renew_shard
from fastclf.ensemble._boosting._kernels.histograms import Run, Units
from fastclf.ensemble._boosting._kernels.layout import (
    WHOLE_TREE,
    Binned,
    Rules,
    Samples,
    SparseCells,
    Workspace,
)
from fastclf.ensemble._boosting._kernels.splits import Search, cut_categories, cut_numbers

_BUILT_COLUMNS = 32  # at once, so that their histograms are still in the cache when searched


@helper(inline=True)
def _run(shards: Array, ranges: Array, leaf: int, shard: int) -> Run:
    first = shards[shard]
    return Run(first, first + ranges[leaf, shard, 0], first + ranges[leaf, shard, 1])


@helper
def _add_dense(
    binned: Binned,
    start: int,
    stop: int,
    gradients: Array,
    order: Array,
    run: Run,
    units: Units,
    histogram: Array,
) -> None:
    histograms.add_dense(binned, start, stop, gradients, order, run, units, histogram)


@helper
def _spread(
    cells: SparseCells, column: int, common: int, start: int, stop: int, out: Array
) -> None:
    """Flip the bits of `out` in which these rows' bins differ from the common one."""
    low, high = cells.column_starts[column], cells.column_starts[column + 1]
    end = high
    while low < high:
        middle = (low + high) >> 1
        if cells.column_rows[middle] < start:
            low = middle + 1
        else:
            high = middle
    while low < end and cells.column_rows[low] < stop:
        out[cells.column_rows[low] - start] ^= cells.column_bins[low] ^ common
        low += 1


@helper
def split_shards(
    worker: int,
    start: int,
    stop: int,
    binned: Binned,
    samples: Samples,
    rules: Rules,
    space: Workspace,
) -> None:
    """Divide a node's rows, or gather all in the root; then maybe add one node's to a histogram."""
    job, ranges, order = space.job[0], space.ranges, space.order
    units = Units(job.gradient_unit, job.hessian_unit, rules.count_bits)
    gradients, is_dense = samples.gradients[job.output], binned.by_column.size > 0
    for shard in range(start, stop):
        first, end = samples.shards[shard], samples.shards[shard + 1]
        is_training = shard < samples.n_training_shards
        if job.divided == WHOLE_TREE:
            partition.number_rows(order, first, end)
            ranges[0, shard, 0], ranges[0, shard, 1] = 0, end - first
            if is_training:
                histograms.total_rows(gradients, first, end, units, space.totals[shard])
        elif job.divided >= 0:
            node, column = space.nodes[job.divided], space.splits[job.divided].column
            run, common = _run(samples.shards, ranges, node.leaf, shard), binned.common_bins[column]
            middle = run.start
            if run.start < run.stop:
                bins = binned.by_column[column, first:] if is_dense else space.spread_bins[worker]
                if not is_dense:
                    _spread(binned.sparse, column, common, first, end, bins)
                spare = space.spare_rows[worker]
                middle = partition.partition(bins, space.goes_left, order, run, spare)
                if not is_dense:
                    _spread(binned.sparse, column, common, first, end, bins)
            right = space.nodes[node.left + 1].leaf
            ranges[right, shard, 0], ranges[right, shard, 1] = middle - first, run.stop - first
            ranges[node.leaf, shard, 1] = middle - first
        if job.by_shards and is_training:
            run = _run(samples.shards, ranges, space.nodes[job.built].leaf, shard)
            partial = space.partials[worker]
            if not is_dense:
                histograms.add_sparse(binned.sparse, gradients, order, run, units, partial)
            elif run.start < run.stop:
                _add_dense(binned, 0, len(binned.n_bins), gradients, order, run, units, partial)


@helper
def search_columns(
    worker: int,
    start: int,
    stop: int,
    binned: Binned,
    samples: Samples,
    rules: Rules,
    space: Workspace,
) -> None:
    """Complete the histograms of one or two nodes, and offer their best splits."""
    job, count_mask = space.job[0], (1 << rules.count_bits) - 1
    units = Units(job.gradient_unit, job.hessian_unit, rules.count_bits)
    built, has_sibling = space.nodes[job.built], job.sibling >= 0
    own = space.histograms[built.slot]
    other = space.histograms[space.nodes[job.sibling].slot] if has_sibling else own[:0]
    partials = space.partials if job.by_shards else space.partials[worker : worker + 1]
    for column in range(start, stop):
        if not job.by_shards and (column - start) % _BUILT_COLUMNS == 0:
            gradients, end = samples.gradients[job.output], min(column + _BUILT_COLUMNS, stop)
            for shard in range(samples.n_training_shards):
                run = _run(samples.shards, space.ranges, built.leaf, shard)
                if run.start < run.stop:
                    _add_dense(binned, column, end, gradients, space.order, run, units, partials[0])
        first, common = binned.first_bins[column], binned.common_bins[column]
        total = built.gradient, built.hessian
        histograms.merge(partials, first, binned.first_bins[column + 1], common, total, own, other)
        for side in range(1 + has_sibling):
            node, bins = (
                space.nodes[job.sibling if side else job.built],
                (other if side else own)[2 * first :],
            )
            # One child has none of the common bin's rows.
            n_others = (node.hessian - bins[2 * common + 1]) & count_mask
            if not node.is_open or n_others < rules.min_rows:
                continue
            if space.is_tried.size and not space.is_tried[side, column]:
                continue
            is_bounded, offer = len(rules.directions) > 0, space.offers[worker, side]
            limits = rules.min_rows, rules.min_hessian, rules.l2, is_bounded, node.low, node.high
            search = Search(node.gradient, node.hessian, units, *limits, job.noise)
            draft = space.offers[worker, 2]
            if binned.is_categorical[column]:
                room = space.ranking[worker]
                cut = cut_categories(bins, binned.n_bins[column], search, room, draft)
            else:
                direction = rules.directions[column] if is_bounded else 0
                cut = cut_numbers(bins, binned.n_bins[column], search, direction, offer.score)
            if cut.score > offer.score or (cut.score == offer.score and column < offer.column):
                offer.score, offer.column = cut.score, column
                offer.last_left_bin, offer.missing_left = cut.last_left_bin, cut.missing_left
                offer.left_gradient, offer.left_hessian = cut.left_gradient, cut.left_hessian
                for word in range(len(draft.left_bins)):
                    offer.left_bins[word] = draft.left_bins[word]


@helper
def update_shards(
    worker: int, start: int, stop: int, samples: Samples, rules: Rules, space: Workspace
) -> None:
    """Add a finished tree to the scores, note its leaves' weights, and maybe renew gradients."""
    job = space.job[0]
    scores = samples.scores[job.output]
    for shard in range(start, stop):
        for index in range(job.n_nodes):
            node = space.nodes[index]
            if not node.left:
                run = _run(samples.shards, space.ranges, node.leaf, shard)
                partition.add_value(scores, space.order, run, node.value * rules.learning_rate)
                if len(samples.weights) and shard < samples.n_training_shards:
                    cover = partition.total_weight(samples.weights, space.order, run)
                    space.covers[shard, node.leaf] = cover
        if job.losses_row >= 0:
            renew_shard(samples, shard, job.losses_row, space.blocks[worker])
