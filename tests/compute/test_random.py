import numpy as np
from scipy import stats

from fastclf._compute import random
from fastclf._compute.jit import kernel


@kernel
def draw(seed, task, stream, uniform, integers, order):
    stream[0] = random.derive_seed(seed, task)
    for i in range(len(uniform)):
        uniform[i] = random.next_bits(stream) / 2.0**64
        integers[i] = random.next_below(stream, 7)
    random.shuffle(stream, order)


@kernel
def next_bits(stream):
    return random.next_bits(stream)


def sample(seed, task, count=20_000):
    outputs = np.empty(count), np.empty(count, np.int64), np.arange(count)
    draw(seed, task, np.empty(1, np.uint64), *outputs)
    return outputs


def test_matches_a_naive_splitmix():
    stream, state, mask = np.array([12345], np.uint64), 12345, 2**64 - 1
    for _ in range(20):
        bits = state = (state + 0x9E3779B97F4A7C15) & mask
        bits = ((bits ^ bits >> 30) * 0xBF58476D1CE4E5B9) & mask
        bits = ((bits ^ bits >> 27) * 0x94D049BB133111EB) & mask
        assert next_bits(stream) == bits ^ bits >> 31


def test_draws_are_uniform():
    uniform, integers, order = sample(0, 0)
    assert stats.kstest(uniform, "uniform").pvalue > 0.001
    assert len(np.bincount(integers)) == 7
    assert stats.chisquare(np.bincount(integers)).pvalue > 0.001
    assert sorted(order) == list(range(len(order)))
    assert abs(np.corrcoef(order, np.arange(len(order)))[0, 1]) < 0.03


def test_streams_repeat_and_are_unrelated():
    np.testing.assert_array_equal(sample(1, 2)[0], sample(1, 2)[0])
    streams = [sample(seed, task)[0] for seed in (0, 1) for task in (0, 1)]
    assert np.abs(np.corrcoef(streams) - np.eye(4)).max() < 0.03
