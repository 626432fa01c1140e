import threading

import numpy as np
import pytest

from fastclf._compute.routes import RouteChoice
from fastclf._compute.threads import map_rows, reduce_rows


@pytest.mark.parametrize("n_rows", [0, 1, 1000, 100_003])
@pytest.mark.parametrize("options", [{}, {"multiple": 16, "most": 100}, {"least": 5000}])
def test_chunks_cover_the_rows_alike_on_any_threads(n_rows, options):
    first, second = (map_rows(range, n_rows, 50, n_jobs, **options) for n_jobs in (1, 3))
    assert first == second
    assert [row for chunk in first for row in chunk] == list(range(n_rows))
    for chunk in first[:-1]:
        assert options.get("least", 1) <= len(chunk) <= options.get("most", n_rows)
        assert len(chunk) % options.get("multiple", 1) == 0


def test_a_small_job_is_one_call_on_the_calling_thread():
    assert map_rows(lambda *_: threading.get_ident(), 1000, 1, 8) == [threading.get_ident()]


def test_scratch_belongs_to_one_thread_and_progress_ends_complete():
    done = []
    owned = map_rows(
        lambda start, stop, owner: owner == threading.get_ident(),
        10**6,
        100,
        3,
        scratch=threading.get_ident,
        report=done.append,
    )
    assert len(owned) > 3 and all(owned)
    assert done == sorted(done) and done[-1] == 10**6


@pytest.mark.parametrize("row_ns", [0.1, 50, 1e5])
def test_sums_are_the_same_bits_on_any_threads(row_ns):
    X = np.random.default_rng(0).normal(size=(50_001, 3))

    def add(start, stop, sums):
        assert start % 8 == 0
        sums += X[start:stop].sum(0)

    first, second = (reduce_rows(add, len(X), row_ns, (3,), n, multiple=8) for n in (1, 5))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first, X.sum(0), 1e-10)


def test_a_route_is_forced_only_inside_the_block():
    choose_route = RouteChoice(lambda n_rows: "tree" if n_rows > 9 else "scan")
    with choose_route.forced("screen"):
        assert choose_route(5) == "screen"
    assert (choose_route(5), choose_route(50)) == ("scan", "tree")
