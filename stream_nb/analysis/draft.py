"""A proposed spec as it is built up, and as `init` writes it."""

import json
from collections.abc import Mapping
from typing import Any

import tomli_w
from msgspec import Struct

from stream_nb.analysis.columns import ProposedField

MOST_TO_CROSS = 20  # fields, which make 190 pairs; each costs as much as a field


class Proposal(Struct):
    """A spec's keys, each column that might be a field, and what a user should know of them."""

    keys: dict[str, Any] = {}
    columns: dict[str, ProposedField] = {}
    key_remarks: dict[str, str] = {}
    warnings: dict[str, list[str]] = {}  # by column
    time: str | None = None  # the column that a window could follow
    scope: str | None = None  # the column that may name tenants
    result: str = "There are too few events of each class to test the spec."

    @property
    def fields(self) -> dict[str, ProposedField]:
        return {path: each for path, each in self.columns.items() if not each.objection}

    @property
    def texts(self) -> list[str]:
        return [path for path, each in self.fields.items() if each.type == "text"]

    @property
    def left_out(self) -> dict[str, str]:
        """Give the reason for each column that is not a field."""
        return {path: each.objection for path, each in self.columns.items() if each.objection}

    @property
    def settings(self) -> dict[str, Any]:
        """Give the plain data that `Spec.parse` reads."""
        settings = spec_of(self.fields) | self.keys
        if self.has_tags:
            settings.pop("crosses", None)
        return settings

    @property
    def has_tags(self) -> bool:
        return "multilabel" in self.keys

    def leave_out(self, path: str, reason: str) -> None:
        self.columns[path] = self.columns[path]._replace(objection=reason)

    def warn(self, path: str, warning: str) -> None:
        self.warnings.setdefault(path, []).append(warning)

    def toml(self) -> str:
        """Write the spec. A column that is left out is a comment, which a user can put back."""
        lines = [_line(key, value, self.key_remarks.get(key)) for key, value in self.keys.items()]
        if "crosses" in self.settings:
            lines += [_line("crosses", True, "also count each pair of category and binned fields")]
        if self.scope:
            remark = "keeps tenants apart; it is then no field, and ids may repeat between them"
            lines += [f"# {_line('scope', self.scope, remark)}"]
        if self.time:
            lines += [f"# {_line('time', self.time, 'with `window`, old events stop counting')}"]
            lines += [f"# {_line('window', '90d')}"]
        lines += ["", "[fields]"]
        for path, each in self.fields.items():
            lines.append(_line(path, each.setting, "; ".join(self.warnings.get(path, ()))))
        for path, reason in self.left_out.items():
            lines.append(f"# {_line(path, self.columns[path].setting, reason)}")
        return "\n".join(lines) + "\n"


def spec_of(fields: Mapping[str, ProposedField]) -> dict[str, Any]:
    """Give a spec for these fields. Its label is a reserved name, which no field can have."""
    crossed = sum(each.type in ("category", "binned") for each in fields.values())
    crosses = {"crosses": True} if 2 <= crossed <= MOST_TO_CROSS else {}
    settings = {path: each.setting for path, each in fields.items()}
    return {"label": "retract", **crosses, "fields": settings}


def _line(key: str, value: Any, remark: str | None = None) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(_line(*pair) for pair in value.items())
        line = tomli_w.dumps({key: 0}).removesuffix("0\n") + f"{{ {pairs} }}"
    elif isinstance(value, list):  # tomli_w would give each item a line.
        line = f"{key} = {json.dumps(value)}"
    else:
        line = tomli_w.dumps({key: value}).rstrip("\n")
    return f"{line}  # {remark}" if remark else line
