"""The formulas of `stream_nb.fields.discriminant` and of the encoder, written plainly."""

import numpy as np
import onnxruntime
import tokenizers


def rounded(vectors) -> np.ndarray:
    vectors = np.asarray(vectors, np.float32).astype(float)
    return np.rint(1024 * vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def means(vectors, labels) -> dict[str, np.ndarray]:
    return {c: vectors[np.array(labels) == c].mean(axis=0) for c in sorted(set(labels))}


def scatter(vectors, labels) -> np.ndarray:
    centres = means(vectors, labels)
    apart = vectors - [centres[label] for label in labels]
    return apart.T @ apart


def covariance(vectors, labels, within=None) -> np.ndarray:
    """`within` stands for the scatter, as when an event is left out of it."""
    (events, size), whole = vectors.shape, scatter(vectors, labels)
    r = 0.1 + 4 * size / events
    shrunk = (whole if within is None else within) + r * np.trace(whole) / size * np.eye(size)
    return shrunk / ((events - len(set(labels))) * (1 + r))


def evidence(vector, centres, sigma) -> np.ndarray:
    """Give e[c] by class, less its mean, since only differences matter."""
    found = [-(vector - mu) @ np.linalg.solve(sigma, vector - mu) / 2 for mu in centres.values()]
    return found - np.mean(found)


def noise(vectors, labels) -> float:
    """Give t: the mean squared distance of an event from its class, under a Σ that lacks it."""
    centres, whole, distances = means(vectors, labels), scatter(vectors, labels), []
    sigma = covariance(vectors, labels)
    share = (covariance(vectors, labels, 2 * whole) - sigma)[0, 0] / whole[0, 0]
    for vector, label in zip(vectors, labels, strict=True):
        size = labels.count(label)
        apart = (vector - centres[label]) * np.sqrt(size / (size - 1))
        distances.append(apart @ np.linalg.solve(sigma - share * np.outer(apart, apart), apart))
    return float(np.mean(distances))


def embedded(folder, texts) -> np.ndarray:
    """Pad and cut the texts as the tokenizer's own file says, and average the real tokens."""
    encodings = (
        tokenizers.Tokenizer.from_file(folder / "tokenizer.json").compile().encode_batch(texts)
    )
    ids, mask = (
        np.array([getattr(e, part) for e in encodings]) for part in ("ids", "attention_mask")
    )
    given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    [tokens] = onnxruntime.InferenceSession(folder / "onnx/model.onnx").run(None, given)
    return (tokens * mask[..., None]).sum(axis=1) / mask.sum(axis=1, keepdims=True)
