"""What the page shows of one event: a prediction, and how each word bore on it."""

from heapq import nlargest
from itertools import islice
from typing import Self

from msgspec import Struct

from stream_nb.fields import Text
from stream_nb.model.events import EventReader
from stream_nb.model.explanation import Explanation
from stream_nb.model.predictor import Prediction, Predictor
from stream_nb.serde.codecs import decode

CLASSES = 4
REASONS = 5  # on each side
PIECES = 2000  # of each text


class Trial(Struct):
    prediction: Prediction
    chances: list[tuple[str, float]] = []  # of the likeliest classes, calibrated if the model is
    explanation: Explanation | None = None
    texts: dict[str, list[tuple[str, float]]] = {}  # by field: its pieces, each with its weight

    @classmethod
    def of(cls, predictor: Predictor, body: bytes) -> Self:
        event = EventReader(predictor.spec).event(decode(body))
        [prediction] = predictor.predict([event])
        if predictor.untrained:
            return cls(prediction)
        scores = predictor.scores([event])
        chances = zip(scores.classes, predictor.probabilities(scores)[0].tolist(), strict=True)
        explanation = Explanation.of(scores, 0)
        texts = {
            name: list(islice(explanation.shade(name, field.tokenizer.pieces(text)), PIECES))
            for (name, field), text in zip(
                predictor.spec.fields.items(), event.content, strict=True
            )
            if isinstance(field, Text) and text
        }
        likeliest = nlargest(CLASSES, chances, key=lambda chance: chance[1])
        return cls(prediction, likeliest, explanation.shortened(REASONS), texts)
