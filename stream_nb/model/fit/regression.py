"""Penalised softmax regression over each example's candidate classes, by Newton's method."""

from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from stream_nb.kernels import softmax
from stream_nb.kernels.types import Floats, Ints, Mask
from stream_nb.variants.variant import Penalty

DRAWN = 3  # candidates
ABSENT = 1e-30  # what a candidate stands for that only fills a row
MOST_STEPS = 30
SETTLED = 0.05  # A step that could save less loss than this is the last.
STEP_WORK = 500_000_000  # multiplications between two yields
_ALL = slice(None)


def candidates_of(scores: Floats, truth: Ints, size: int, draws: Floats) -> tuple[Ints, Floats]:
    """Give each example's own class and strongest rivals, and how many each of those stands for.

    There are fewer than `size` if the classes are.

    If some classes do not fit, the last few candidates are drawn evenly from all the weaker ones,
    by a number from 0 to 1 for each example. A fit that never met those could come to favour them.
    """
    ranking, classes = -scores.round(9), scores.shape[1]
    ranking[np.arange(len(truth)), truth] = -np.inf
    order, stands_for = np.argsort(ranking, axis=1, kind="stable"), np.ones(min(size, classes))
    if size < classes:
        stands_for[-DRAWN:] = step = (classes - size + DRAWN) / DRAWN
        ranks = size - DRAWN + (step * (np.arange(DRAWN) + draws[:, None])).astype(int)
        order[:, size - DRAWN : size] = np.take_along_axis(order, ranks, axis=1)
    chosen = np.ascontiguousarray(order[:, :size])
    return chosen, np.broadcast_to(stands_for, chosen.shape)


def filled(by_candidate: Any, size: int, value: float = 0) -> Any:
    """Add candidates to examples that have fewer than others, as under `scope`."""
    widths = [(0, 0), (0, size - by_candidate.shape[1]), (0, 0)][: by_candidate.ndim]
    return np.pad(by_candidate, widths, constant_values=value) if widths[1][1] else by_candidate


class Regression:
    """`terms` is examples × candidates × weights, with the true class first.

    `biases` gives each candidate's bias, and one past the last for none. The solution has the
    weights and then the biases, and `penalties` has one for each. A score counts every class that
    its candidate `stands_for`.
    """

    def __init__(
        self,
        terms: Floats,
        biases: Ints,
        penalties: Sequence[Penalty],
        stands_for: Floats | float = 1.0,
    ) -> None:
        self._offsets = np.broadcast_to(np.log(stands_for), biases.shape)
        self._terms, self.width = terms, terms.shape[2]
        self._biases = biases + self.width
        self._centres, self._strengths = np.array(penalties, float).T

    def scores(self, solution: Floats, some: Mask | slice = _ALL) -> Floats:
        terms, biases = self._terms[some], self._biases[some]
        sums = terms.reshape(-1, self.width) @ solution[: self.width].astype(np.float32)
        return np.asarray(
            sums.reshape(biases.shape) + np.append(solution, 0)[biases] + self._offsets[some]
        )

    def solve(self, weights: Floats, start: Floats | None = None) -> Generator[None, None, Floats]:
        """Minimise the examples' weighted loss, plus the penalties."""
        solution = self._centres if start is None else start
        loss, scores = self._loss(solution, weights)
        for _ in range(MOST_STEPS):
            gradient, hessian = yield from self.derivatives(solution, weights, scores)
            step = np.linalg.solve(hessian, gradient)
            if gradient @ step < 2 * SETTLED:
                return solution - step
            for _ in range(MOST_STEPS):
                lower, scores = self._loss(solution - step, weights)
                if lower < loss:
                    break
                step /= 2
            solution, loss = solution - step, lower
        return solution

    def _loss(self, solution: Floats, weights: Floats) -> tuple[float, Floats]:
        scores = self.scores(solution)
        penalty = self._strengths @ (solution - self._centres) ** 2 / 2
        return float(softmax.loss(scores, weights) + penalty), scores

    def derivatives(
        self, solution: Floats, weights: Floats, scores: Floats | None = None
    ) -> Generator[None, None, tuple[Floats, Floats]]:
        """Give the gradient and the Hessian of the penalised loss."""
        scores = self.scores(solution) if scores is None else scores
        size, width = len(solution), self.width
        gradient, hessian = np.zeros(size + 1), np.zeros((size + 1, size + 1))
        chunk = max(min(STEP_WORK // (scores.shape[1] * width**2), 2048), 1)
        for some in (slice(start, start + chunk) for start in range(0, len(scores), chunk)):
            given = self._terms[some], scores[some], self._biases[some], weights[some]
            spread = softmax.derivatives(*given, gradient, hessian)
            hessian[:width, :width] += spread.T @ spread
            yield
        hessian[:width, width:] = hessian[width:, :width].T
        gradient = gradient[:size] + self._strengths * (solution - self._centres)
        return gradient, hessian[:size, :size] + np.diag(self._strengths)
