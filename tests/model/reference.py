"""The tokeniser, the bags and the formulas in plain loops, for the vectorised code to equal."""

import unicodedata
from collections import Counter, defaultdict
from fractions import Fraction
from functools import cache
from itertools import pairwise
from math import exp, log, log1p, sqrt

import regex

UNSPACED = ["Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"]


@cache
def _has(character: str, *properties: str) -> bool:
    return any(regex.match(rf"\p{{{name}}}", character) for name in properties)


def tokenize(text: str) -> list[str]:
    tokens, last = [], None  # `last` is the kind of token that the last character was in
    for character in unicodedata.normalize("NFKC", text).casefold():
        if _has(character, "M"):
            kind, joins = (last, True) if last in ("word", "unspaced") else (None, False)
        elif _has(character, "L", "N"):
            kind = "unspaced" if _has(character, *UNSPACED) else "word"
            joins = kind == last == "word"
        elif _has(character, "Regional_Indicator"):
            kind, joins = ("flag", True) if last == "half a flag" else ("half a flag", False)
        else:
            kind, joins = "sign" if _has(character, "Extended_Pictographic", "Sc") else None, False
        if joins:
            tokens[-1] += character
        elif kind:
            tokens.append(character)
        last = kind
    return [t for t in tokens if len(t) > 1 or not _has(t, "Regional_Indicator")]


def bag(words: list[str], ngrams: int) -> Counter[str]:
    pairs = pairwise(["<s>", *words, "</s>"]) if words and ngrams == 2 else []
    return Counter([*words, *map(" ".join, pairs)])


def weighted(texts, labels, text, alpha=0.03) -> dict[str, float]:
    """Give the default variant's log-posteriors for one text."""
    n, T, D = defaultdict(Counter), Counter(), Counter(labels)
    for learned, c in zip(texts, labels, strict=True):
        for f in bag(tokenize(learned), 2):
            n[f][c] += 1
            T[c] += 1
    K, V, total = len(T), len(n), T.total()

    def weight(f):
        p = [n[f][c] * (total / K) / T[c] + 3 / K for c in T]
        entropy = -sum(share / sum(p) * log(share / sum(p)) for share in p)
        separation = 1 - entropy / log(K) if K > 1 else 1
        return sqrt(separation if separation > 1e-14 else 0) * (0.5 if " " in f else 1)

    def ratio(f, c):
        size = T[c] or max(T.values())  # A class with no features must not win on them.
        inside = (n[f][c] + alpha) / (size + alpha * V)
        outside = (n[f].total() - n[f][c] + alpha) / (total - size + alpha * V)
        return log(inside) - log(outside)

    known = [f for f in bag(tokenize(text), 2) if f in n]
    prior = {c: log((D[c] + 1) / (D.total() + len(D))) for c in D}
    return _normalised({c: prior[c] + sum(weight(f) * ratio(f, c) for f in known) for c in D})


def tfidf(texts, labels, text, alpha=0.1) -> dict[str, float]:
    """Give `tfidf`'s log-posteriors, with no rounding of the weights."""

    def frequencies(text):
        logs = {f: log1p(count) for f, count in bag(tokenize(text), 1).items()}
        return {f: value / sqrt(sum(v**2 for v in logs.values())) for f, value in logs.items()}

    W, n, D = defaultdict(Counter), Counter(), Counter(labels)
    for learned, c in zip(texts, labels, strict=True):
        W[c].update(frequencies(learned))
        n.update(list(frequencies(learned)))
    scores = {c: log(D[c] / D.total()) for c in D}
    for f, frequency in frequencies(text).items():
        idf = log((1 + D.total()) / (1 + n[f])) + 1
        for c in D if f in n else ():
            size = W[c].total() or max(weights.total() for weights in W.values())
            scores[c] += frequency * idf * log((W[c][f] + alpha) / (size + alpha * len(n)))
    return _normalised(scores)


def _normalised(scores: dict[str, float]) -> dict[str, float]:
    best = max(scores.values())
    whole = best + log(sum(exp(score - best) for score in scores.values()))
    return {c: score - whole for c, score in scores.items()}


def digit_groups(number: float) -> dict[str, int]:
    """Give what a number adds to its class's sums: six digits under each power of ten."""
    exact, groups = Fraction(repr(number)), {}
    for kind, value in (("-sum" if number < 0 else "sum", abs(exact)), ("squares", exact**2)):
        whole, power = int(value * 10**720), -720
        while whole:
            whole, group = divmod(whole, 10**6)
            groups |= {f"{kind}*1e{power}": group} if group else {}
            power += 6
    return groups


def moments(groups: dict[str, int]) -> dict[str, Fraction]:
    sums = Counter()
    for name, count in groups.items():
        kind, unit = name.split("*")
        sums[kind] += count * Fraction(unit)
    return {"sum": sums["sum"] - sums["-sum"], "squares": sums["squares"]}
