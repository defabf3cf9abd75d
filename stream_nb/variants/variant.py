"""What a variant is: how it counts words, how it scores them, and its defaults."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from stream_nb.counts import Bag, Counts, Delta, Table
from stream_nb.counts.bag import NONE
from stream_nb.kernels.blocks import Block
from stream_nb.kernels.types import Floats, Ints


class Penalty(NamedTuple):
    """A fit pays ½ · strength · (weight − centre)² for one weight."""

    centre: float
    strength: float


class FittedFormula(Protocol):
    """Terms that are linear in some weights, which are fitted on the sample."""

    normalise: bool  # whether each table's sum is divided by the root of its evidence

    def penalties(self, table: Table) -> Sequence[Penalty]:
        """Give one for each of a table's weights."""

    def terms(self, block: Block, first: int, alpha: float, weights: Floats) -> None:
        """As `Variant.terms`. The weights are in the order of the block's tables."""

    def parts(self, block: Block, uses: Ints, bag: Bag, alpha: float, classes: Ints) -> Floats:
        """Give what each weight multiplies for some classes: events × those classes × weights."""


class Variant(ABC):
    counting: str  # Variants that count alike can share a model.
    alpha: float
    alphas: Sequence[float] = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)  # for `tune` to try
    ngrams: Literal[1, 2] = 1
    prior: Literal["learned", "uniform"] = "learned"
    prior_events = 0.0  # added to each class's events in the learned prior
    kinds: tuple[str, ...] = ("counts",)  # of hash that it keeps for words, one for each layer
    batch_size: int | None = None  # of events, where what it learns depends on that
    reversible = True  # Taking an event's counts out leaves no trace of it.
    weighs = False  # Whether it has a `weigh` of its own.
    reads_all_counts = False  # An event's score depends on features that it does not have.
    resists_floods = False  # It reads the counts through `model.floods`.
    fitted_words: FittedFormula | None = None  # These take over once there is a fit.
    fitted_categories: FittedFormula | None = None

    @property
    def takes_scopes(self) -> bool:
        """Whether it reads nothing but a block, which can be of any scope."""
        return self.reversible and not (self.weighs or self.reads_all_counts)

    @abstractmethod
    def terms(self, block: Block, first: int, alpha: float, counts: Counts) -> None:
        """Fill in a block's features from `first` on and, if that is 1, its classes.

        `kernels.blocks` gives the notation, and what a term, a factor and a basis are.
        """

    def weigh(self, bag: Bag, whole: Bag, counts: Counts) -> Ints:
        """Give the weight of each use of a feature, for a variant that sums and scores by those.

        `whole` is the same batch, with the features that the model does not know.
        """
        return NONE

    def step(
        self, block: Block, uses: Ints, bag: Bag, errors: Floats, alpha: float, counts: Counts
    ) -> Delta:
        """If the variant is not reversible, learn from the errors in each class's probability."""
        raise NotImplementedError
