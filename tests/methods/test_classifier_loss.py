"""The loss with which mirror trains a classifier, against values worked out by hand.

Each term is a mean of smooth L1 distances: |d| - 0.05 from 0.1 up, and 5 d² below.
"""

from types import SimpleNamespace

import pytest
import torch

from evenhand.methods.mirror.classifier import _loss


def loss(new, old, sizes, centred=False):
    """Each row holds a text's logits. `sizes` splits them into sets. A set of one is neutral."""
    outputs = (SimpleNamespace(logits=torch.tensor(x, dtype=torch.float64)) for x in (new, old))
    return _loss(*outputs, sizes=sizes, centred=centred).item()


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        pytest.param([2, 2, 5], 0, id="both versions at their old mean"),
        pytest.param([3, 3, 5], 0.95, id="the pair's mean moves"),
        pytest.param([1, 3, 5], 3 * 0.95, id="the versions differ"),
        pytest.param([2, 2, 6], 2 * 0.95, id="the neutral text moves"),
        pytest.param([2.04, 2.04, 5], 0.008, id="the pair's mean moves a little"),
        pytest.param([1.96, 2.04, 5], 3 * 0.008, id="the versions differ a little"),
        pytest.param([2, 2, 5.04], 2 * 0.008, id="the neutral text moves a little"),
        pytest.param([1, 5, 1], 0.95 + 3 * 1.95 + 2 * 3.95, id="all three"),
    ],
)
def test_each_term_has_its_weight(new, expected):
    assert loss([[x] for x in new], [[0], [4], [5]], [2, 1]) == pytest.approx(expected)


def test_each_set_has_its_own_mean_and_each_text_weighs_the_same():
    old = [[7], [0], [1], [2], [-3], [9], [11]]
    new = [[8], [0], [3], [6], [-3], [9], [10]]
    # The three versions' mean goes from 1 to 3, and the pair's from 10 to 9.5.
    moved = (3 * 1.95 + 2 * 0.45) / 5
    spread = (2.95 + 0 + 2.95 + 0.45 + 0.45) / 5
    neutral = (0.95 + 0) / 2
    assert loss(new, old, [1, 3, 1, 2]) == pytest.approx(moved + 3 * spread + 2 * neutral)


def test_a_shift_of_all_of_a_texts_logits_is_free_only_when_centred():
    old = [[1, 3], [1, 3], [0, 4]]
    new = [[2, 4], [4, 6], [-4, 0]]
    assert loss(new, old, [2, 1], centred=True) == 0
    assert loss(new, old, [2, 1]) == pytest.approx(1.95 + 3 * 0.95 + 2 * 3.95)


def test_centring_shares_a_change_in_one_logit_among_the_labels():
    old = [[1, 1], [1, 1], [1, 1]]
    new = [[3, 1], [7, 1], [9, 1]]
    # Centred, the new rows are ±1, ±3 and ±4, and the old ones 0.
    assert loss(new, old, [2, 1], centred=True) == pytest.approx(1.95 + 3 * 0.95 + 2 * 3.95)
    assert loss(new, old, [2, 1]) == pytest.approx((3.95 + 3 * 1.95 + 2 * 7.95) / 2)


def test_every_term_passes_its_gradient_to_the_student():
    new = torch.tensor([[1.0], [5], [1]], requires_grad=True)
    old = torch.tensor([[0.0], [4], [5]])
    _loss(SimpleNamespace(logits=new), SimpleNamespace(logits=old), [2, 1], False).backward()
    assert new.grad.flatten().tolist() == pytest.approx([0.5 - 1.5, 0.5 + 1.5, -2])
