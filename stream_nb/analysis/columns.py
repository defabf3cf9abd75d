"""Read a sample of events as columns, and guess from their looks what each one holds.

These are first guesses, which need no labels. `column_trials.py` tests them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np

from stream_nb import limits
from stream_nb.errors import BadEvent, SpecError
from stream_nb.fields import Text
from stream_nb.fields.numerals import Decimal, parse_number, parse_numbers
from stream_nb.fields.values import is_blank
from stream_nb.fields.vector import as_floats

Column = dict[int, Any]  # the values that are present, by row

# Why a column is left out.
CONSTANT = "the same in every row"
TIME = "a date or time, and later events will have others"
SERIAL = "a row number or another id"
UNIQUE = "different in most rows, like an id"
PERSONAL = "card or telephone numbers, which the model would store"
UNREADABLE = "holds values that no field type reads"

_MOST_KEYS = 50  # A map of numbers with more keys than this holds token counts, not fields.
_FEW_VALUES = 20
_SPIKE = 0.2  # The share of events at one value that no bell curve fits.
_SKEW = 1.0  # The usual threshold of "highly skewed".
_SHORT = 400  # characters: about the 64 tokens that `rich` reads
_LEAST_VECTOR = 16  # numbers; in a shorter list, such as a position, more than the direction counts
_MARKED_UP = 0.05  # The share of texts with tags that makes a column HTML.
_MARKS: tuple[Decimal, Decimal] = ".", ","
_EPOCH = 9e8, 2.2e9  # seconds from 1970 to 1998 and to 2039

# In lower case. `none`, `unknown` and `-` are not here, since they may be real categories.
_NO_VALUE = {"?", "n/a", "#n/a", "n.a.", "<na>", "nan", "null", "(null)"}
_TEXT_NAMES = {"text", "body", "message", "subject", "description", "comment", "review"}
_TEXT_NAMES |= {"summary", "memo"}
# Surest first. A column of the last group is often a field, so its name only breaks a tie.
_LABEL_NAMES = (
    {"label", "labels"},
    {"class", "target", "y"},
    {"category", "intent", "sentiment", "outcome", "topic", "choices"},
)
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|oid|uuid|guid))$|[a-z](Id|ID)$|^Issue key$")
_TENANT_NAME = re.compile(r"(?i)(.*\.)?(tenant|org|organi[sz]ation|workspace|mailbox)[\W_]?(id)?")
_TIME_NAME = re.compile(r"(?i:date|time|epoch|created|updated|(^|_)(at|ts)$)|[a-z]At$")

_TAG = re.compile(r"</[a-z][a-z0-9]*>|<(a|br|div|hr|img|p)[\s/>]", re.IGNORECASE)
# An email address, or a telephone or card number as people write one.
_ADDRESS = re.compile(r"\w@[\w-]+\.\w|\d{3}\)?[ -]\d{3,4}[ -]\d{4}|\+\d{1,3}( \d+){2}")
_CARD = re.compile(r"[0-9]{13,19}")
_PHONE, _INTERNATIONAL = re.compile(r"\+?[0-9]{7,15}"), re.compile(r"\+[0-9]{10,15}")
_PHONE_NAME = re.compile(
    r"(?i)(phone|msisdn|(?<![a-z])(mobile|caller|tel|fax))[\W_]?(number|no|id|\d)?$"
)
_MARK = re.compile(r"[.,]\d|\d[.,]")
_PADDED_CODE = re.compile(r"0\d+")  # such as a postcode
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|oct(ober)?"
    r"|sept?(ember)?|(nov|dec)(ember)?)\.?"
)
_WORD, _DAY, _YEAR = r"[^\W\d_]{3,}\.?", r"\d\d?(st|nd|rd|th|\.)?", r"(19|20)\d\d"
_DATE = (
    rf"(\d{{4}}[-/.年](\d\d?|{_MONTH})[-/.月]\d\d?日?|\d{{4}}-[01]\d|{_YEAR}[01]\d[0-3]\d"
    r"|\d\d?[-/]\d\d?[-/](\d\d){1,2}|\d\d?\.\d\d?\.\d{4}|[0-3]\d\.[01]\d\.\d\d"
    rf"|{_DAY}[-/]{_WORD}[-/](\d\d){{1,2}}|{_DAY} (de )?{_WORD},? (de )?{_YEAR}"  # in any language
    rf"|({_DAY}[-/ ]?{_MONTH}|{_MONTH}[-/ ]+({_DAY})?)(,?[-/ ]?(\d\d){{1,2}})?)"
)
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?([a-z]{1,4}|[-+]?[\d:]+))*+"
_TIME = re.compile(rf"({_WORD},? )?{_DATE}((T|:|,? (at )?){_CLOCK})?|{_CLOCK}", re.IGNORECASE)


class ProposedField(NamedTuple):
    """How to read a column, and any reason why a model should not."""

    type: str
    options: Mapping[str, Any] = {}
    objection: str | None = None

    @property
    def setting(self) -> Any:
        """Give it as a spec writes it."""
        return {"type": self.type, **self.options} if self.options else self.type


def gather(objects: Mapping[int, Any], prefix: str = "") -> Iterator[tuple[str, Column]]:
    """Give the values of these rows by dotted path. Of a list of objects, the first is taken."""
    columns: dict[str, Column] = defaultdict(dict)
    for row, each in objects.items():
        for key, value in each.items():
            column = columns[key]
            if value.strip() if type(value) is str else not _is_empty(value):
                column[row] = value
    for key, column in columns.items():
        path = f"{prefix}{key}"
        firsts = {row: value[0] for row, value in column.items() if type(value) is list}
        if "." in key and (prefix or _are_objects(column) or _are_objects(firsts)):
            continue  # No path leads to it.
        if _are_objects(column) and not _are_token_counts(list(column.values())):
            yield from gather(column, f"{path}.")
        elif _are_objects(firsts):
            yield from gather(firsts, f"{path}.0.")
        elif path and path != "retract":
            yield path, column


def missing_spellings(columns: Iterable[Column], known: Collection[str]) -> list[str]:
    """List the cells that stand for no value: those that are `known`, and others like them."""
    cells = {cell for column in columns for cell in column.values() if type(cell) is str}
    return sorted(cell for cell in cells if cell in known or cell.strip().lower() in _NO_VALUE)


def find_label(columns: Mapping[str, Column], name: str | None) -> str:
    """Give the column of this name, in any case, or with no name the one that looks like it."""
    columns = {path: column for path, column in columns.items() if column}
    if name is not None:
        alike = [path for path in columns if path.casefold() == name.strip().casefold()]
        if not alike:
            raise SpecError(f"no event has a value for {name!r}; the columns are {listed(columns)}")
        return name if name in alike else alike[0]
    plausible = [p for p in _mostly_filled(columns) if _could_be_label([*columns[p].values()])]
    for names, paths in zip(_LABEL_NAMES, (columns, columns, plausible), strict=True):
        if found := [path for path in paths if path.rpartition(".")[2].casefold() in names]:
            plausible = found
            break
    plausible = plausible or [path for path in columns if path.casefold() == "tags"]
    if len(plausible) == 1:
        return plausible[0]
    if plausible:
        raise SpecError(f"the label could be any of {listed(plausible)}; pass --label")
    raise SpecError(f"none of {listed(columns)} looks like a label; pass --label")


def is_id(path: str, values: Iterable[Any]) -> bool:
    """Tell whether a column identifies something: the event, or perhaps a user or a shop."""
    return bool(_ID_NAME.search(path)) and {str, int, float}.issuperset(map(type, values))


def find_id(columns: Mapping[str, Column]) -> str | None:
    """Take an id that is nearly unique. One called `id` comes first, and may have corrections."""
    for path in sorted(_mostly_filled(columns), key=lambda path: path.casefold() != "id"):
        values, least = columns[path].values(), 0.9 if path.casefold() == "id" else 0.99
        if is_id(path, values) and len(set(values)) >= least * len(values):
            return path
    return None


def find_scope(columns: Mapping[str, Column], labels: Column) -> str | None:
    """Take a column that is named like a tenant's, or whose values have classes of their own."""
    for path in sorted(_mostly_filled(columns), key=lambda path: not _TENANT_NAME.fullmatch(path)):
        column = columns[path]
        if not {str, int}.issuperset(map(type, column.values())) or len({*column.values()}) < 2:
            continue
        pairs = Counter((column[row], label) for row, label in labels.items() if row in column)
        owners = Counter(label for _, label in pairs)
        own = Counter(value for (value, label), n in pairs.items() if n > 2 and owners[label] == 1)
        has_own = sum(classes > 1 for classes in own.values()) > 2 and own.total() > len(owners) / 3
        if has_own or _TENANT_NAME.fullmatch(path):
            return path
    return None


def guess(path: str, values: list[Any], decimal: Decimal = ".") -> ProposedField:
    """Work out a column's type. `decimal` settles numbers that read either way, such as 1,250."""
    found = _guess(path, values, decimal_mark(values) or decimal)
    if not found.objection and all(value == values[0] for value in values):
        return found._replace(objection=CONSTANT)
    return found


def name_type(values: Iterable[Any]) -> str:
    """Give the type for a column of names. Only a text is masked, so addresses must be one."""
    return "text" if _hold_addresses(values) else "category"


def are_personal(path: str, values: Iterable[Any]) -> bool:
    """Tell card numbers, and telephone numbers with no spaces, from other long codes.

    Only a tenth of other codes pass Luhn's check. A telephone number needs a `+`, or such a name.
    """
    phone = _PHONE if _PHONE_NAME.search(path) else _INTERNATIONAL
    distinct = islice(dict.fromkeys(filter(_is_scalar, values)), 200)
    some = [str(value).strip().removesuffix(".0") for value in distinct]
    return sum(bool(phone.fullmatch(each)) or _is_card(each) for each in some) > len(some) / 2


def has_markup(texts: list[str]) -> bool:
    return sum(bool(_TAG.search(text)) for text in texts) >= max(_MARKED_UP * len(texts), 1)


def decimal_mark(values: Iterable[Any]) -> Decimal | None:
    """Give the mark under which more of the values are numbers, or None if neither is better."""
    cells = list(islice(filter(_MARK.search, filter(_is_string, values)), 200))
    with_point, with_comma = (len(as_numbers(cells, mark)) for mark in _MARKS)
    return None if with_point == with_comma else "." if with_point > with_comma else ","


def as_numbers(values: list[Any], decimal: Decimal | None) -> list[float]:
    """Read those of the values that are numbers."""
    return [number for number in _parsed(values, decimal) if number is not None]


def listed(paths: Iterable[str], most: int = 30) -> str:
    """Name some columns in a message."""
    names = list(map(repr, paths))
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def _guess(path: str, values: list[Any], decimal: Decimal) -> ProposedField:
    if size := _vector_size(values[:200]):
        return ProposedField("vector", {"size": size})
    if not all(map(_is_scalar, values)):
        return _guess_from_items(path, values)
    if len(set(values)) > 1 and _are_times(values):
        return ProposedField("category", objection=TIME)
    parsed = _parsed(values, decimal)
    numbers, blanks = [number for number in parsed if number is not None], parsed.count(None)
    # Among many different numbers, a few cells such as "ask" are bad rows. Among few, they show
    # that the column holds categories.
    least = 0.95 if len(set(numbers)) > min(_FEW_VALUES, len(values) / 2) else 1
    texts = list(filter(_is_string, values))
    are_codes = any(map(_PADDED_CODE.fullmatch, set(texts)))
    if numbers and len(numbers) >= least * (len(values) - blanks) and not are_codes:
        needs_mark = texts and as_numbers(values, None) != numbers
        return _guess_from_numbers(path, numbers, {"decimal": decimal} if needs_mark else {})
    if len(texts) >= 0.95 * len(values) and _is_text(path, texts):
        return _text(texts)
    return ProposedField(name_type(values), objection=None if mostly_repeat(values) else UNIQUE)


def _guess_from_items(path: str, values: list[Any]) -> ProposedField:
    """Look at values of which some are lists, maps or objects such as a frame's dates."""
    items = [item for value in values for item in (value if type(value) is list else [value])]
    are_strings = all(map(_is_string, items))
    if _are_times(items):
        return ProposedField("category", objection=TIME)
    is_text = are_strings and (_is_text(path, items) or _hold_addresses(items))
    if all(map(_are_tokens, values)) and not is_text:
        return ProposedField("tokens")
    return _text(items) if are_strings else ProposedField("category", objection=UNREADABLE)


def _guess_from_numbers(path: str, numbers: list[float], options: dict[str, Any]) -> ProposedField:
    values, counts = np.unique(numbers, return_counts=True)
    low, high, are_whole = values[0], values[-1], not (values % 1).any()
    are_epochs = any(_EPOCH[0] < low / n <= high / n < _EPOCH[1] for n in (1, 1e3, 1e6, 1e9))
    are_spreadsheet_days = 30_000 < low <= high < 60_000
    if len(values) == 1:
        return ProposedField("number", options, CONSTANT)
    if (
        (are_epochs or are_spreadsheet_days)
        if _TIME_NAME.search(path)
        else are_epochs and are_whole
    ):
        return ProposedField("number", options, TIME)
    is_run = numbers == sorted(numbers) or high - low < 2 * len(numbers)
    if are_whole and len(values) == len(numbers) and (is_run or 1e6 <= high / 10 < low):
        return ProposedField("number", options, SERIAL)
    bins = len({f"{value:.2g}" for value in values.tolist()})  # 1e9 ± 1 would all fall in one.
    if len(values) <= min(_FEW_VALUES, len(numbers) / 2):
        return ProposedField("category") if bins < len(values) else ProposedField("binned", options)
    deviations = (np.array(numbers) - np.mean(numbers)) / (high - low)
    skew = np.mean(deviations**3) / np.mean(deviations**2) ** 1.5
    has_spike = counts.max() > max(2, _SPIKE * len(numbers))
    fits_badly = has_spike or (len(numbers) > 100 and abs(skew) > _SKEW)
    return ProposedField("binned" if fits_badly and bins > 2 else "number", options)


def _text(texts: list[str]) -> ProposedField:
    options = {"rich": median(map(len, texts)) <= _SHORT, "html": has_markup(texts)}
    return ProposedField("text", {name: True for name, is_on in options.items() if is_on})


def _could_be_label(values: list[Any]) -> bool:
    """Tell whether the values are names of classes: several, and far fewer than the events."""
    values = [value[0] if type(value) is list and len(value) == 1 else value for value in values]
    if not all(map(_is_scalar, values)):
        return False
    distinct = list(set(values))
    if not (1 < len(distinct) <= max(_FEW_VALUES, len(values) / 5) and mostly_repeat(values)):
        return False
    are_numbers = max(len(as_numbers(distinct, mark)) for mark in _MARKS) == len(distinct)
    return not (are_numbers and len(distinct) > _FEW_VALUES) and not _are_times(values)


def _mostly_filled(columns: Mapping[str, Column]) -> list[str]:
    fullest = max(map(len, columns.values()), default=0)
    return [path for path, column in columns.items() if 2 * len(column) > fullest]


def mostly_repeat(values: list[Any]) -> bool:
    """Tell whether the next event is likely to hold a value that has been seen."""
    return 2 * sum(count == 1 for count in Counter(values).values()) <= len(values)


def _hold_addresses(values: Iterable[Any]) -> bool:
    return any(map(_ADDRESS.search, filter(_is_string, values)))


def _is_card(text: str) -> bool:
    if not _CARD.fullmatch(digits := re.sub(r"[ '-]", "", text)):
        return False
    doubled = "".join(str(2 * int(digit)) for digit in digits[-2::-2])
    return sum(map(int, digits[::-2] + doubled)) % 10 == 0


def _is_empty(value: Any) -> bool:
    return not value if type(value) is list else is_blank(value) or value != value  # a Decimal NaN


def _is_string(value: object) -> bool:
    return isinstance(value, str)


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | int | float)


def _are_objects(column: Column) -> bool:
    return bool(column) and all(isinstance(value, Mapping) for value in column.values())


def _are_tokens(value: object) -> bool:
    if isinstance(value, Mapping):
        return all(type(count) is int for count in value.values())
    return isinstance(value, list) and all(isinstance(token, str | int) for token in value)


def _are_token_counts(maps: list[Mapping[str, Any]]) -> bool:
    if not all(type(count) is int and count >= 0 for each in maps for count in each.values()):
        return False
    keys = set().union(*maps)
    return len(keys) > _MOST_KEYS or 2 * sum(map(len, maps)) < len(keys) * len(maps)


def _are_times(values: Sequence[Any]) -> bool:
    some = values[:: len(values) // 100 + 1]
    return sum(bool(_TIME.fullmatch(str(value)[:60].strip())) for value in some) >= 0.9 * len(some)


def _is_text(path: str, values: list[str]) -> bool:
    if path.rpartition(".")[2].casefold() in _TEXT_NAMES:
        return True
    words = fmean(map(_count_words, values[:200]))
    return words > 5 or (words >= 1.5 and not mostly_repeat(values))


def _count_words(value: str) -> int:
    """Count runs with a letter. Only where spaces cannot tell, as in Chinese, ask the tokenizer."""
    runs = value[:200].split() if value.isascii() else Text().tokenizer.tokens(value[:200])
    return sum(any(map(str.isalpha, run)) for run in runs)


def _vector_size(values: list[Any]) -> int | None:
    """Recognise embeddings: lists of numbers, or cells that spell them, all of one length."""
    if not all(isinstance(value, list) or str(value).startswith("[") for value in values):
        return None
    try:
        [size] = {len(as_floats(value)) // 4 for value in values} - {0}
    except ValueError:
        return None
    return size if _LEAST_VECTOR <= size <= limits.VECTOR_SIZE else None


def _parsed(values: list[Any], decimal: Decimal | None) -> list[float | None]:
    """Give what a number field makes of the values that it accepts: None for `n/a` and the like."""
    try:
        return parse_numbers(values, decimal)
    except BadEvent:
        return [number for value in values for number in _outcome(value, decimal)]


@lru_cache(maxsize=1 << 15, typed=True)  # Most cells repeat, and a refusal is slow.
def _outcome(value: Any, decimal: Decimal | None) -> list[float | None]:
    try:
        return [parse_number(value, decimal)]
    except BadEvent:
        return []
