"""The `redis-cli` command that reads one count, in a form that is safe to paste."""

import re
import shlex

from stream_nb.counts.table import escaped

_ONE_SERVER = re.compile(r"(rediss?://)(?:[^?]*@)?([\w.:\[\]-]+(?:/\d+)?)/?(?:\?.*)?")
_DEFAULT_SERVER = re.compile(r"redis://(localhost|127\.0\.0\.1)(:6379)?(/0)?")


def redis_command(model: str, field: str, label: str, feature: str, url: str = "") -> str:
    """Give the shell command that reads one count. It names the server, but no credentials."""
    key = f"snb:{{{model}}}:counts:{escaped(field)}:{label}"
    server = "".join(match.groups()) if (match := _ONE_SERVER.fullmatch(url)) else ""
    options = ["-u", server] if server and not _DEFAULT_SERVER.fullmatch(server) else []
    return " ".join(map(_quoted, ["redis-cli", *options, "HGET", key, feature]))


def _quoted(argument: str) -> str:
    """A pasted control character acts as a key, even within quotes, so its bytes are spelled."""
    if argument.isprintable():
        return shlex.quote(argument)
    spelled = re.sub(rb"[^\w {}:.-]", lambda byte: rb"\x%02x" % ord(byte[0]), argument.encode())
    return f"$'{spelled.decode()}'"
