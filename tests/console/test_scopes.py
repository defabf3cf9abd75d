"""One tenant at a time: through the API, on real servers, and in Chromium."""

import json
from contextlib import closing

import pytest
from playwright.sync_api import Route, expect
from redis import Redis

from stream_nb import StreamNBError, shard_of
from stream_nb.console import predictions, review_queue
from stream_nb.console.review_queue import Doubt, Queued, ReviewQueue
from stream_nb.model.events import Event
from stream_nb.transport.kafka import Kafka
from tests.cli.running import run, written
from tests.console.browsing import DESKTOP, HTML_CLASS, PHONE, Line, figure, type_class
from tests.console.helpers import Topics, client_of, eventually, send

ACME = "eu:acme"
LEARNED = {
    ACME: {"billing": "invoice refund", "biling": "charged twice", "delivery": "parcel courier"},
    "globex": {"reactor": "plutonium refund", "reacter": "uranium leak"},
}
ROWS = [
    {"tenant": tenant, "id": f"{label}{n}", "text": text, "plan": text[:5], "label": label}
    for tenant, classes in LEARNED.items()
    for label, text in classes.items()
    for n in range(3)
]
SPEC = """
scope = "tenant"
thresholds = { reactor = 0.0 }
fields = { text = "text", plan = "category" }
"""
HIDDEN = "globex", "react", "pluto", "urani", "leak", "meltdown", f"{ACME}:", "acme:"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scopes")
    (folder / "spec.toml").write_text(SPEC)
    return written(folder / "rows.jsonl", ROWS), "--spec", folder / "spec.toml"


@pytest.fixture(scope="module")
def scoped(files):
    run("train", *files, "--store", path := files[0].with_name("model.snb"))
    return path


def fenced(response, status=200):
    assert response.status_code == status, response.text
    assert not [word for word in HIDDEN if word in response.text], response.text
    return response.json()


def test_a_mixed_batch_is_predicted_scope_by_scope(scoped, monkeypatch):
    events = [{"tenant": tenant, "id": 1, "text": "refund"} for tenant in (ACME, "globex", "new")]
    with client_of(scoped) as client:
        ours, theirs, new = client.post("/predict?explain=true", json=events).json()
        assert fenced(client.post("/predict?explain=true", json=events[0])) == ours
        assert (ours["id"], ours["scope"], ours["explanation"]["winner"]) == ("1", ACME, "billing")
        assert ours["log_posteriors"].keys() == LEARNED[ACME].keys()
        assert theirs["log_posteriors"].keys() == LEARNED["globex"].keys()
        assert (new["label"], new["log_posteriors"], new["scope"]) == (None, {}, "new")
        assert "fewer than two classes" in new["reason"]
        assert client.post("/predict", json=[]).json() == []

        for nameless in (
            {"text": "hi"},
            {"text": "hi", "tenant": " "},
            {"text": "a", "tenant": []},
        ):
            assert fenced(client.post("/predict", json=nameless), 422)["reason"] == "no_scope"
            assert fenced(client.post("/predict", json=[events[0], nameless]), 422)["index"] == 1

        monkeypatch.setattr(f"{predictions.most_predictions.__module__}.MOST_LISTED", 12)
        assert client.post("/predict?top=99", json=[events[1]] * 6).status_code == 200
        assert client.post("/predict?top=99", json=[events[0]] * 6).status_code == 413


@pytest.mark.parametrize("pinned", [None, ACME])
def test_every_view_keeps_to_its_tenant(scoped, pinned):
    with client_of(scoped, pinned=pinned) as client:
        own = {} if pinned else {"scope": ACME}

        def get(path, **params):
            return fenced(client.get(f"/api/{path}", params=own | params))

        status = get("status")
        assert status["overview"]["classes"] == dict.fromkeys(LEARNED[ACME], 3)
        assert (status["overview"]["events"], status["alike"]) == (9, [["biling", "billing"]])
        highlights = get("highlights")
        assert highlights["strongest"].keys() == LEARNED[ACME].keys()
        assert sorted(highlights["choices"]["plan"]) == ["charg", "invoi", "parce"]
        [found] = get("counts", token="refund")["found"]
        assert [(each["label"], each["count"]) for each in found["counts"]] == [("billing", 3)]
        assert get("counts", token="plutonium") == get("counts", token="nowhere")
        assert get("counts", token="uranium leak")["instead"] == []
        assert get("class", name="Delivery") == {"label": "delivery", "is_new": False, "near": None}
        named = client.get("/api/class", params=own | {"name": "Reactor"}).json()
        assert named == {"label": "Reactor", "is_new": True, "near": None}

        def inspected(**event):
            return client.post("/api/inspection", params=own, json=event)

        tried = fenced(inspected(text="refund", plan="invoi"))
        assert (dict(tried["chances"]).keys(), tried["unknown"]) == (LEARNED[ACME].keys(), [])
        foreign = inspected(text="plutonium", plan="pluto").json()
        assert (foreign["prediction"]["evidence"], foreign["unknown"]) == (0, ["plan"])
        fenced(inspected(text="refund", tenant="globex"), 403)


def test_with_no_tenant_chosen_nothing_is_shown(scoped, model_file):
    with client_of(scoped) as client:
        status = fenced(client.get("/api/status"))
        assert (status["has_scopes"], status["overview"]) == (True, None)
        assert ACME not in json.dumps(status)
        for path in ("highlights", "counts?token=refund", "class?name=a"):
            assert fenced(client.get(f"/api/{path}"), 422)["reason"] == "no_scope"
    with client_of(model_file, pinned=ACME) as client:  # as when an alias moves to a plain model
        for path in ("status", "highlights", "counts?token=free", "class?name=spa"):
            assert client.get(f"/api/{path}").status_code == 422
        assert client.post("/predict", json={"text": "free"}).status_code == 422
    with pytest.raises(StreamNBError, match="no `scope`"):
        run("serve", "--port", 0, "--store", model_file, "--scope", ACME)


def test_a_pinned_server_takes_no_other_name(scoped):
    with client_of(scoped, pinned=ACME) as client:
        for path in ("status?", "highlights?", "counts?token=refund&", "class?name=a&"):
            for scope in ("globex", f"{ACME}&scope=globex", "nobody"):
                fenced(client.get(f"/api/{path}scope={scope}"), 403)
        assert fenced(client.post("/predict", json={"text": "refund"}))["scope"] == ACME
        for key in ("tenant", " Tenant"):
            event = {"text": "refund", key: "globex"}
            fenced(client.post("/predict", json=event), 403)
            fenced(client.post("/predict", json=[{"text": "refund"}, event]), 403)
        both = {"text": "refund", "tenant": ACME, "Tenant": "globex"}
        assert fenced(client.post("/predict", json=[both]))[0]["scope"] == ACME


def test_another_shards_tenant_is_not_taken_for_a_new_one(files, tmp_path):
    store = "--store", tmp_path / "model.snb"
    run("train", *files, *store, "--shard", f"{shard_of('globex', 64)}/64")
    with client_of(store[1]) as client:
        refused = client.get("/api/status", params={"scope": ACME})
        assert f"shard {shard_of(ACME, 64)}/64" in fenced(refused, 422)["error"]
        refused = client.post("/predict", json=[{"tenant": ACME, "text": "refund"}])
        assert fenced(refused, 422)["reason"] == "other_shard"
        assert client.get("/api/status?scope=globex").json()["overview"]["events"] == 6
    with pytest.raises(StreamNBError, match="belongs to shard"):
        run("serve", "--port", 0, *store, "--scope", ACME)


def test_damage_to_another_tenants_key_is_not_named(files, redis_url, name):
    run("train", *files, "--store", redis_url, "--model", f"{name}-whole")
    with client_of(redis_url, name, pinned=ACME) as client, Redis.from_url(redis_url) as redis:
        assert fenced(client.post("/predict", json={"text": "refund"}))["label"] is None
        keys = redis.keys(f"snb:{{{name}-whole}}:*")
        with redis.pipeline() as together:
            for key in keys:
                together.rename(key, key.replace(b"-whole}", b"}"))
            together.set(f"snb:{{{name}}}:counts:text:globex:reactor", "spoilt").execute()
        eventually(lambda: fenced(client.get("/api/status")), lambda status: status["fault"])
        fenced(client.post("/predict", json={"text": "refund"}), 503)
        fenced(client.post("/api/inspection", json={"text": "refund"}), 503)


def test_a_busy_tenant_makes_room_for_the_others(monkeypatch):
    monkeypatch.setattr(review_queue, "MOST_EVENTS", 4)
    for most, kept in (9, "a0 b1 c5 c6 c7 c8"), (4, "a0 b1 c7 c8"):
        monkeypatch.setattr(review_queue, "MOST_IN_ALL", most)
        queue = ReviewQueue()
        for n, scope in enumerate("abccccccc"):
            queue.add(Queued(f"{scope}{n}", b"{}", Event(None, [], scope), n, Doubt()))
        queue.trim()
        assert (list(queue.waiting), queue.overflowed) == (kept.split(), {"c"})


@pytest.mark.parametrize("pinned", [None, ACME])
def test_tenants_with_the_same_events_are_taught_apart(
    files, fork, kafka, redis_url, name, new_topic, tmp_path, pinned
):
    topics, store = Topics(kafka, new_topic(), new_topic()), ("--store", redis_url, "--model", name)
    run("train", *files, *store)
    slip = {"id": "slip", "text": "parcel courier", "label": "billing"}
    slips = written(tmp_path / "slips.jsonl", [slip | {"tenant": ACME}])
    run("train", slips, *store)
    run("suspects", "--file", slips, "--review-topic", topics.review, "--kafka", kafka, *store)
    fork("learn", "--topic", topics.labels, "--kafka", kafka, *store)
    same = [{"id": 7, "text": "refund"}, {"text": "no id"}, {"text": "junk"}]
    events = [event | {"tenant": tenant} for tenant in LEARNED for event in same]
    theirs = {"tenant": "globex", "text": "meltdown"}
    send(kafka, topics.review, *events, theirs, {"tenant": "globex"})
    with closing(Kafka(kafka)) as brokers, closing(brokers.sink()) as sink:
        for event in [*events[3:], *[theirs | {"id": n} for n in range(30)]]:
            value = json.dumps(event | {"label": "reactor"}).encode()
            sink.send(topics.labels, None, value, [("handpicked", b"console")])
        sink.flush()

    with client_of(redis_url, name, topics=topics, pinned=pinned) as client:
        own = {} if pinned else {"scope": ACME}

        def review(holds):
            return eventually(lambda: fenced(client.get("/api/review", params=own)), holds)

        def answer(event, label, status=200, **more):
            body = {"event": event, "label": label, **more}
            return fenced(client.post("/api/labels", params=own, json=body), status)

        first = review(lambda found: found["is_ready"])
        assert (first["waiting"], first["unreadable"], first["answers"]) == (4, 0, [])
        items = {item["values"]["text"]: item for item in first["least_sure"]}
        assert first["least_sure"][0]["label"] == items["refund"]["doubt"]["guess"] == "billing"
        assert answer(items["refund"]["event"], "Delivery")["label"] == "delivery"
        assert "“delivery”" in answer(items["refund"]["event"], "x", 409, replaces=None)["error"]
        answer(items["no id"]["event"], "billing")
        answer(items["junk"]["event"], None, dismisses=True)
        answer(items["parcel courier"]["event"], "billing", replaces="billing")
        answer('{"text": "typed here"}', "sales")
        for more in ({}, {"dismisses": True}):
            answer(json.dumps(theirs), "billing", 403, **more)
        last = review(lambda found: not found["unlearned"])
        assert last["waiting"] == 0
        assert [(each["label"], each["state"]) for each in last["answers"]] == [
            ("sales", "learned"),
            ("billing", "learned"),
            (None, "dismissed"),
            ("billing", "learned"),
            ("delivery", "learned"),
        ]
        tested = [{"tenant": ACME, "label": "delivery"}, {"tenant": "globex", "label": "reacter"}]
        send(kafka, topics.labels, *(each | {"text": "a refund"} for each in tested))
        status = eventually(
            lambda: fenced(client.get("/api/status", params=own)),
            lambda status: status["overview"]["events"] == 14,
        )
        assert status["overview"]["quality"]["events"] == 1
        other = client.get("/api/review", params={"scope": "globex"})
        if pinned:
            fenced(other, 403)
        else:
            assert (other.json()["waiting"], other.json()["unreadable"]) == (1, 1)
            assert {each["label"] for each in other.json()["answers"]} == {"reactor"}


def choose(page, tenant):
    page.get_by_label("Tenant").fill(tenant)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator("#name")).to_contain_text(f"for {tenant}")


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_new_tenant_is_taught_from_nothing(page, serve, files, tmp_path, size):
    asked = [{"tenant": HTML_CLASS, "text": text} for text in ("cat food", "dog food", "cat nap")]
    others = [{"tenant": "globex", "text": "meltdown"}, {"tenant": ACME, "text": "lost parcel"}]
    source, output = written(tmp_path / "in.jsonl", ROWS + asked + others), tmp_path / "out.jsonl"
    options = source, *files[1:], "--output", output
    served = serve(*options, command="label")
    page.set_viewport_size(size)
    answers = Line(page, "**/api/labels*")
    page.goto(served.url)
    expect(page.locator("#welcome h2")).to_have_text("Choose a tenant")
    expect(page.get_by_label("Tenant")).to_be_focused()

    choose(page, HTML_CLASS)
    expect(page.locator("#guide")).to_contain_text(f"Nothing has been learned for “{HTML_CLASS}”")
    expect(page.locator("#waiting")).to_have_text("3 waiting")
    for label in ("pets", "food"):
        type_class(page, label, is_new=True)
        expect(page.locator("#receipt")).to_contain_text(f"Learned. {label}")
        page.keyboard.press("n")
    expect(page.get_by_role("rowheader")).to_have_text(["food", "pets"])
    expect(page.locator(".choice")).to_have_count(2)
    expect(page.locator("main img, h1 img")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == size["width"]

    # An answer that could not be sent waits for its own tenant's page.
    answers.handle = Route.abort
    page.keyboard.press("1")
    expect(page.locator("#unsaved")).to_contain_text("1 answer is not saved yet")
    page.on("dialog", lambda dialog: dialog.accept())
    choose(page, ACME)
    expect(figure(page, "Events learned").locator("strong")).to_have_text("9")
    answers.handle = Route.continue_
    expect(page.locator("#queue .preview")).to_have_text(["lost parcel"])
    expect(page.locator("#alike")).to_contain_text("biling and billing")
    page.locator(".classes .chip", has_text="refund").first.click()
    expect(page.locator("#counts li")).to_have_text(["billing3 / 3"])
    expect(page.locator("#unsaved, #answers")).to_have_text(["", ""])
    assert not [word for word in (*HIDDEN, "pets", "food") if word in page.content()]
    page.go_back()
    expect(page.get_by_label("Tenant")).to_have_value(HTML_CLASS)
    expect(figure(page, "Events learned").locator("strong")).to_have_text("3")

    served.process.kill()
    url = serve(*options, "--scope", ACME, command="label").url
    page.goto(f"{url}/?tenant=globex")
    expect(page.locator("#notice")).to_contain_text(f"only for “{ACME}”")
    page.get_by_role("link", name="Start again").click()
    expect(page.locator(".choice")).to_have_count(3)
    expect(page.get_by_label("Tenant")).to_be_hidden()
    page.keyboard.press("1")
    expect(page.locator("#receipt")).to_contain_text("Learned. delivery")
    saved = [json.loads(line) for line in output.read_text().splitlines()]
    assert [row["tenant"] for row in saved] == [*[HTML_CLASS] * 3, ACME]
    assert {row["label"] for row in saved} == {"pets", "food", "delivery"}


def test_a_tenant_is_given_its_own_tags(page, serve, tmp_path):
    (spec := tmp_path / "spec.toml").write_text(f"multilabel = true{SPEC}")
    rows = [row | {"label": [row["label"]]} for row in ROWS]
    source = written(tmp_path / "in.jsonl", [*rows, {"tenant": ACME, "text": "parcel courier"}])
    output = tmp_path / "out.jsonl"
    page.goto(
        serve(source, "--spec", spec, "--output", output, "--scope", ACME, command="label").url
    )
    expect(page.locator(".verdict")).to_have_text("delivery")
    expect(page.locator("#queue .small")).to_contain_text("Perhaps")
    expect(page.locator(".choice")).to_have_count(3)
    type_class(page, "urgent", is_new=True, noun="tag")
    page.keyboard.press("s")
    expect(page.locator("#receipt")).to_contain_text("Learned. delivery, urgent")
    expect(page.get_by_role("rowheader")).to_have_text(["delivery", "biling", "billing", "urgent"])
    page.locator(".classes .chip", has_text="parcel").first.click()
    expect(page.locator("#counts li")).to_have_text(["delivery3", "delivery, urgent1"])
    assert not [word for word in HIDDEN if word in page.content()]
    assert json.loads(output.read_text())["label"] == ["delivery", "urgent"]
