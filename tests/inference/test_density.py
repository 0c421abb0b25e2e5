import jax
import jax.numpy as jnp
import numpy as np
import pytest

from decursus.inference.blocks import NARROW, join, split
from decursus.inference.density import Subjects, flatten, sum_over_visits, unflatten


def ragged(counts):
    rng = np.random.default_rng(0)
    counts = np.array(counts)
    return Subjects(
        counts, {"number": np.arange(len(counts))}, {"y": rng.normal(size=counts.sum())}
    )


def as_they_are(subjects):
    return subjects


def filter_step(_, decay, state, visit):
    return decay * state + visit["y"], (visit["y"] - state) ** 2


def test_sum_over_visits_and_its_gradient_match_a_plain_loop():
    subjects = ragged([3, 0, 5, 1])
    (part,) = split(subjects, as_they_are)

    def blocked(decay, first):
        start = jnp.full((1, 64), first)
        return sum_over_visits(filter_step, None, decay, start, part.block)[0, :4].sum()

    def plain(decay, first):
        total = 0.0
        for visits in np.split(subjects.visits["y"], np.cumsum(subjects.counts)):
            state = first
            for y in visits:
                state, term = filter_step(None, decay, state, {"y": y})
                total += term
        return total

    ours, theirs = (jax.value_and_grad(f, (0, 1))(0.7, 0.2) for f in (blocked, plain))
    assert np.array(jax.tree.leaves(ours)) == pytest.approx(
        np.array(jax.tree.leaves(theirs)), rel=1e-5
    )


@pytest.mark.parametrize(("long", "width"), [(1, 1), (6, NARROW)])
def test_blocks_hold_everyone_once_and_long_subjects_pad_few_others(long, width):
    parts = split(ragged([4] * 100 + [500] * long + [3] * 50), as_they_are)
    numbers = join(parts, [np.asarray(part.block.traits["number"])[0] for part in parts])
    assert numbers.tolist() == list(range(150 + long))
    assert parts[0].block.counts.size == width
    assert max(part.block.counts.max() for part in parts[1:]) == 4


def test_take_repeats_and_reorders_subjects_with_their_visits():
    subjects = ragged([2, 1, 3])
    assert np.array_equal(
        subjects.take(np.array([2, 0, 2])).visits["y"],
        subjects.visits["y"][[3, 4, 5, 0, 1, 3, 4, 5]],
    )


def test_unflatten_inverts_flatten():
    theta = {"b": np.arange(6.0).reshape(2, 3), "a": np.array(7.0), "c": np.zeros((2, 0))}
    back = unflatten(flatten(theta), theta)
    assert all(np.array_equal(back[name], theta[name]) for name in theta)
