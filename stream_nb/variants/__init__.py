"""The formulas by which a model scores words. Each is one object, in one file."""

from stream_nb.variants.bernoulli import Bernoulli
from stream_nb.variants.complement import Complement
from stream_nb.variants.multinomial import Multinomial
from stream_nb.variants.nbsvm import NBSVM
from stream_nb.variants.stacked import Stacked
from stream_nb.variants.tfidf import TfIdf
from stream_nb.variants.variant import Variant
from stream_nb.variants.weighted import Weighted

VARIANTS: dict[str, Variant] = {
    "stacked": Stacked(),
    "weighted": Weighted(),
    "multinomial": Multinomial(),
    "bernoulli": Bernoulli(),
    "complement": Complement(),
    "tfidf": TfIdf(),
    "nbsvm": NBSVM(),
}

__all__ = ["VARIANTS", "Variant"]
