"""The guide to tenants, run as it is printed."""

import json
import re
import shlex
from contextlib import closing

from stream_nb import shard_of
from tests.test_docs import ROOT
from tests.workers.pipeline import Pipeline

PAGE = (ROOT / "docs/guides/tenants.md").read_text()
TICKETS = {
    "acme": {"billing": "I was charged twice", "bugs": "the app crashes"},
    "globex": {"payments": "I was charged twice", "parcels": "it never arrived"},
}


def follow(desk: Pipeline, heading: str) -> list:
    """Run the commands under a heading, and give what each printed."""
    section, printed = PAGE.partition(f"# {heading}\n")[2].partition("\n#")[0], []
    for line in re.findall(r"^(?:stream-nb|redis-cli) .*", section, re.M):
        program, *words = shlex.split(line, comments=True)
        if program == "redis-cli":
            printed.append(str(desk.redis.execute_command(*words)))
        else:
            is_worker = words[0] in desk.groups
            more = [f"--kafka={desk.broker.address}", "--exit-when-idle"] if is_worker else []
            printed.append(desk.run_line([*words, f"--store={desk.store}", *more]))
    return printed


def test_tickets_are_routed_sharded_and_erased(kafka, own_redis, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "desk.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE, re.S)[1])
    labels = [
        {"tenant": tenant, "text": text, "label": label}
        for tenant, queues in TICKETS.items()
        for label, text in queues.items()
    ]
    with closing(Pipeline(kafka, own_redis().url, "desk", tmp_path)) as desk:
        desk.broker.create_all([desk.labels, "desk.tickets"], 1)
        desk.broker.send(desk.labels, labels)
        desk.broker.send("desk.tickets", [{"tenant": t, "text": "charged twice"} for t in TICKETS])

        *_, predicted, inspected, classes, count = follow(desk, "Route each company's tickets")
        for tenant, (queue, _) in TICKETS.items():
            [routed] = desk.broker.read(f"desk.queue.{tenant}.{queue}")
            assert json.loads(routed.value())["scope"] == tenant
        for shown in predicted, inspected, classes:
            assert "billing" in shown
            assert "payments" not in shown
        assert count == "1"

        follow(desk, "Shards")
        own = [tenant for tenant in TICKETS if shard_of(tenant, 4) == 1]
        assert [prediction["scope"] for prediction in desk.predictions()] == own == ["acme"]

        assert any("acme" in key for key in desk.redis.scan_iter("snb:{tenants-1}:*"))
        follow(desk, "Erase a tenant")
        assert not any("acme" in key for key in desk.redis.scan_iter())
        assert desk.table("classes").keys() == {"globex:payments", "globex:parcels"}
