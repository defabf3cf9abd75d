"""Keep each request to one tenant, where the model has a `scope`.

The page names its tenant in every request. A server that is **pinned** to one takes no other name,
neither there nor in an event. No refusal says whether another tenant exists.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from stream_nb.api.model import LiveModel
from stream_nb.console.guard import Refusal
from stream_nb.errors import Reason
from stream_nb.fields.values import as_scope
from stream_nb.model.predictor import Predictor
from stream_nb.model.tables import Tables
from stream_nb.spec import Spec
from stream_nb.spec.shards import shard_of

WITHHELD = "the model cannot be read just now; `stream-nb inspect` tells why"


def chosen(pinned: str | None, asked: str) -> str | None:
    """Give the scope that a request is about."""
    scope = as_scope(asked) if asked.strip() else pinned
    if pinned and scope != pinned:
        raise Refusal(403, f"this server is only for “{pinned}”")
    return scope


def check(spec: Spec, scope: str | None) -> None:
    """Ask this at every use, since an alias can lead to a model of the other kind at any time."""
    if spec.scope and not scope:
        raise Refusal(422, "choose a tenant first", Reason.NO_SCOPE)
    if scope and not spec.scope:
        raise Refusal(422, "this model does not keep tenants apart, so it cannot show only one")
    if scope and spec.own_shard and not spec.own_shard.keeps(scope):
        owner = f"shard {shard_of(scope, spec.own_shard.of)}/{spec.own_shard.of}"
        raise Refusal(422, f"another server has this tenant: that of {owner}", Reason.OTHER_SHARD)


@contextmanager
def held(model: LiveModel, scope: str | None) -> Iterator[Predictor]:
    with model.held() as predictor:
        if predictor.absent:
            predictor = replace(predictor, absent=told(predictor.absent, scope))
        else:
            check(predictor.spec, scope)
        yield predictor


def told(problem: str, scope: str | None) -> str:
    """What is wrong with a store can name any scope's key."""
    return WITHHELD if scope else problem


def classes_in(tables: Tables, scope: str | None) -> list[str]:
    """List one scope's classes, still qualified, without reading the others."""
    return tables.labels[tables.span_of(scope)] if scope else list(tables.labels)
