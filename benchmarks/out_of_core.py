"""Fits on a local Dask cluster of two workers.

    python -m benchmarks.out_of_core files parquet   # four times the workers' memory; or zarr
    python -m benchmarks.out_of_core race            # logistic regression beside dask-ml's

It needs the extra `dask` and pyarrow, zarr or dask-ml. Files go to a temporary folder.
"""

import argparse
import os
import tempfile
import threading
import time

import numpy as np

import fastclf

COLUMNS, BLOCK_ROWS, WORKERS = 40, 100_000, 2
MODELS = (
    "GaussianNB",
    "LinearDiscriminantAnalysis",
    "QuadraticDiscriminantAnalysis",
    "RidgeClassifier",
    "LinearSVC",
    "LogisticRegression",
)


def make_block(seed):
    """Correlated columns of unit variance, then the label."""
    common, generator = np.random.default_rng(0), np.random.default_rng(seed + 1)
    mixing = np.eye(COLUMNS) + 0.2 * common.normal(size=(COLUMNS, COLUMNS))
    X = generator.normal(size=(BLOCK_ROWS, COLUMNS)) @ (mixing / np.linalg.norm(mixing, axis=0))
    scores = X @ common.normal(size=COLUMNS) / 3 + 0.5
    return np.c_[X, scores > generator.logistic(size=BLOCK_ROWS)]


def make_table(n_blocks):
    import dask.array as da

    chunks = (BLOCK_ROWS,) * n_blocks, (COLUMNS + 1,)
    seeds = da.arange(n_blocks, chunks=1)[:, None]
    return seeds.map_blocks(lambda seed: make_block(seed.item()), chunks=chunks, meta=np.eye(0))


def through_files(table, kind, folder):
    import dask.array as da
    import dask.dataframe as dd

    if kind == "zarr":
        table[:, :-1].to_zarr(f"{folder}/X", compressors=None)
        table[:, -1].to_zarr(f"{folder}/y")
        return da.from_zarr(f"{folder}/X"), da.from_zarr(f"{folder}/y")
    names = [f"x{column}" for column in range(COLUMNS)]
    frame = dd.from_dask_array(table, [*names, "y"])
    frame.to_parquet(folder, compression=None, use_dictionary=False, write_index=False)
    frame = dd.read_parquet(folder)
    return frame[names], frame.y


def timed_fit(model, X, y):
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def from_files(client, kind, worker_bytes, models):
    n_blocks = -(-4 * WORKERS * worker_bytes // (8 * BLOCK_ROWS * COLUMNS))
    print(f"{n_blocks * BLOCK_ROWS:,} rows, {8e-9 * n_blocks * BLOCK_ROWS * COLUMNS:.1f} GB")
    with tempfile.TemporaryDirectory() as folder:
        X, y = through_files(make_table(n_blocks), kind, folder)
        workers = client.run(os.getpid)
        for name in models:
            seconds = timed_fit(model := getattr(fastclf, name)(), X, y)
            print(f"{name:30} {seconds:6.1f} s", flush=True)
        print("No worker was restarted:", workers == client.run(os.getpid))
        killer = threading.Timer(seconds / 2, client.restart_workers, [list(workers)[:1]])
        killer.start()
        seconds = timed_fit(again := type(model)(), X, y)
        killer.join()
        first = X.partitions[0].compute()
        is_same = np.array_equal(model.predict_proba(first), again.predict_proba(first))
        print(f"{'Again, losing a worker':30} {seconds:6.1f} s; the same bits: {is_same}")


def race(client, n_blocks, solvers):
    import dask.array as da
    from dask_ml.linear_model import LogisticRegression
    from distributed import wait

    def sample(n_blocks):
        table = make_table(n_blocks)
        X, y = client.persist([table[:, :-1].map_blocks(np.ascontiguousarray), table[:, -1].copy()])
        wait([X, y])
        return X, y

    (X, y), small = sample(n_blocks), sample(WORKERS)
    rivals = {f"dask-ml {solver}": LogisticRegression(solver=solver) for solver in solvers}
    for name, model in {"fastclf": fastclf.LogisticRegression(), **rivals}.items():
        model.fit(*(part[:: BLOCK_ROWS // 1000] for part in small))  # imports and compilation
        seconds, coef = timed_fit(model, X, y), np.ravel(model.coef_)
        margins = (X @ coef + np.ravel(model.intercept_)[0]) * (2 * y - 1)
        objective = (da.logaddexp(0, -margins).sum().compute() + coef @ coef / 2) / len(X)
        print(f"{name:16} {seconds:6.2f} s, objective {objective:.10f}", flush=True)


def main():
    from distributed import Client

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(dest="command", required=True)
    files, racing = commands.add_parser("files"), commands.add_parser("race")
    files.add_argument("format", choices=["parquet", "zarr"])
    files.add_argument("--worker-megabytes", type=int, default=750)
    files.add_argument("--models", nargs="+", default=MODELS, help="the last needs predict_proba")
    racing.add_argument("--blocks", type=int, default=40, help=f"of {BLOCK_ROWS:,} rows")
    racing.add_argument("--solvers", nargs="*", default=["admm", "lbfgs", "newton"])
    options = parser.parse_args()
    limit = options.worker_megabytes * 10**6 if options.command == "files" else "auto"
    cluster = {"n_workers": WORKERS, "threads_per_worker": 1, "memory_limit": limit}
    with Client(**cluster, host="127.0.0.1", dashboard_address=None) as client:
        if options.command == "files":
            from_files(client, options.format, limit, options.models)
        else:
            race(client, options.blocks, options.solvers)


if __name__ == "__main__":
    main()
