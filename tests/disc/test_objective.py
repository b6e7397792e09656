from itertools import permutations, product

import numpy as np
import pytest
import torch

from spdl_d2.methods.disc.objective import Dissimilarity, Diversities, draw_samples

BACKGROUND = 2


def task_loss(labels_1, offsets_1, labels_2, offsets_2):
    total = 0
    for a, b, gap in zip(labels_1, labels_2, (offsets_1 - offsets_2).abs().tolist(), strict=True):
        smooth_l1 = sum(x * x / 2 if x < 1 else x - 0.5 for x in gap)
        total += 1 if a != b else 3 * smooth_l1 * (a != BACKGROUND)
    return total / len(labels_1)


@pytest.mark.parametrize("seed", range(4))
def test_closed_forms_equal_enumeration(seed):
    torch.manual_seed(seed)
    p, offsets = torch.randn(3, 3).softmax(1), torch.randn(3, 4)
    labels, moves = torch.randint(3, (4, 3)), torch.randn(4, 3, 4)
    chances = {y: p[range(3), y].prod().item() for y in product(range(3), repeat=3)}
    samples = list(zip(labels.tolist(), moves, strict=True))
    expected = [
        np.mean([sum(x * task_loss(y, offsets, *s) for y, x in chances.items()) for s in samples]),
        np.mean([task_loss(*a, *b) for a, b in permutations(samples, 2)]),
        sum(
            chances[a] * chances[b] * task_loss(a, offsets, b, offsets)
            for a, b in product(chances, chances)
        ),
    ]
    assert list(Dissimilarity().diversities(p, offsets, labels, moves)) == pytest.approx(
        expected, 1e-4
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 100 - 2.5 - 0.75),
        ({"pointwise_conditional": True}, 100 - 0.75),
        ({"pointwise_prediction": True}, 100 - 2.5),
        ({"pointwise_conditional": True, "pointwise_prediction": True}, 100),
    ],
)
def test_gamma_and_the_pointwise_ablations(options, expected):
    assert Dissimilarity(gamma=0.25, **options).coefficient(Diversities(100, 10, 1)) == expected


def test_loss_augmented_steps_lower_the_true_objective_and_keep_real_doubt():
    """The prediction net is sure that box 1 is the object, and torn over box 2."""
    torch.manual_seed(0)
    objective, still = Dissimilarity(), torch.zeros(4, 4)
    p = torch.tensor([[0.0, 1], [1, 0], [0.5, 0.5], [0, 1]])
    means = torch.tensor([[2.0, 0], [-2, 0], [-2, 0], [2, 0]], requires_grad=True)

    def true_objective():
        labels = draw_samples(means + torch.randn(200, 4, 2), [0])
        terms = objective.diversities(p, still, labels, still.expand(200, 4, 4))
        return objective.coefficient(terms).item(), (labels == 0).float().mean(0).tolist()

    before, _ = true_objective()
    optimizer = torch.optim.SGD([means], 1.0)
    for _ in range(300):
        scores = means + torch.randn(5, 4, 2)
        optimizer.zero_grad()
        objective.conditional_surrogate(scores, still.expand(5, 4, 4), p, still, [0], 1.0)[
            0
        ].backward()
        optimizer.step()
    after, shares = true_objective()
    assert before > 0.5 and after < 0.03
    assert shares == pytest.approx([0, 1, 0.5, 0], abs=0.2)
