"""Each variant is one function from a block of counts to the terms of a score."""

from collections.abc import Callable

from stream_nb.model.variants import bernoulli, complement, multinomial, nbsvm, tfidf, weighted
from stream_nb.model.variants.terms import Block, Terms

VARIANTS: dict[str, Callable[[Block, float], Terms]] = {
    "weighted": weighted.terms,
    "multinomial": multinomial.terms,
    "bernoulli": bernoulli.terms,
    "complement": complement.terms,
    "tfidf": tfidf.terms,
    "nbsvm": nbsvm.terms,
}
