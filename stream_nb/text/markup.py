"""Read HTML as the text that a browser shows.

Python's own parser takes quadratic time on broken markup, and its reading varies by release. Here
whatever opens is matched up to its close or to the end of the text, so nothing is searched twice.
"""

import html
import re
from collections.abc import Iterator

_ATTRIBUTES = r"""(?= [\s/>] ) (?: [^>=]++ | = \s*+ (?: "[^"]*+" | '[^']*+' )?+ )*+"""
_MARKUP = re.compile(
    rf"""
      <!-- (?: -?> | .*? (?: --!?> | \Z ) )
    | < (?P<code> script | style ) (?= [\s/>] ) .*? (?: </ (?P=code) (?= [\s/>] ) [^>]*+ >? | \Z )
    | </? (?P<tag> [a-z] [\w:-]*+ ) {_ATTRIBUTES} (?: > | (?P<unclosed> \Z ) )
    | < [!?] [^>]*+ >?
    | & \# (?: (?P<decimal> [0-9]++ ) | x (?P<hex> [0-9a-f]++ ) ) ;?
    | (?P<entity> & [a-z] [a-z0-9]{{1,31}}+ ;? )
    """,
    re.VERBOSE | re.DOTALL | re.IGNORECASE | re.ASCII,
)
# Elements that stand apart from the text around them. Any other, known or not, may be in a word.
_BLOCKS = frozenset(
    """address article aside blockquote body br button caption center dd details dialog div dl dt
    fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hr html iframe input legend
    li main menu nav ol optgroup option p pre section select summary table tbody td textarea tfoot
    th thead title tr ul""".split()  # noqa: SIM905
)


def shown(text: str) -> str:
    """Drop tags, comments, scripts and styles, and decode character references.

    >>> shown("<p>caf&eacute; ca<b></b>sino</p>")
    ' café casino '
    """
    return _MARKUP.sub(_shown, text) if "<" in text or "&" in text else text


def origins(text: str) -> Iterator[tuple[int, int]]:
    """For each character of `shown(text)`, give the span of `text` that it came from."""
    done = 0
    for match in _MARKUP.finditer(text):
        if (read := _shown(match)) != match[0]:
            yield from ((place, place + 1) for place in range(done, match.start()))
            yield from [match.span()] * len(read)
            done = match.end()
    yield from ((place, place + 1) for place in range(done, len(text)))


def _shown(found: re.Match[str]) -> str:
    match found.lastgroup:
        case "tag":
            return " " if found["tag"].lower() in _BLOCKS else ""
        case "unclosed":  # "if a <b then" is more likely text than a tag
            return found[0]
        case "entity":
            return html.unescape(found[0])
        case "decimal" | "hex" as base:
            # Eight digits are past Unicode already, and Python refuses to read thousands.
            digits = found[base].lstrip("0")[:8] or "0"
            return html.unescape(f"&#{'x' if base == 'hex' else ''}{digits};")
    return ""
