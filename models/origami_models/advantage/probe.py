"""A linear probe, and the area under its ROC curve."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional


def auc(positives: ArrayLike, negatives: ArrayLike) -> float:
    """The chance that a positive scores above a negative. A tie counts half."""
    ranked = np.sort(np.asarray(negatives))
    beaten = ranked.searchsorted(positives, "left") + ranked.searchsorted(positives, "right")
    return float(np.mean(beaten) / (2 * len(ranked)))


@torch.enable_grad()
def probe(features: Tensor, labels: Tensor, unseen: Tensor) -> Tensor:
    """Logits for `unseen`, by logistic regression with a unit normal prior on each weight."""
    mean, deviation = features.double().mean(dim=0), features.double().std(dim=0) + 1e-6
    seen, unseen = ((it - mean) / deviation for it in (features, unseen))
    weights = torch.zeros(seen.shape[1] + 1, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=500, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        logits = seen @ weights[1:] + weights[0]
        misfit = functional.binary_cross_entropy_with_logits(logits, labels.double())
        total = misfit + weights[1:].square().sum() / (2 * len(seen))
        total.backward()
        return total

    optimizer.step(loss)
    return (unseen @ weights[1:] + weights[0]).detach()
