"""People teach a model on the page, and no answer of theirs is lost."""

import json
import random
import re

import pytest
from playwright.sync_api import Error, expect

from deploy.local import free_port
from stream_nb import Classifier
from tests.cli.running import lines, run, written
from tests.console.browsing import (
    DESKTOP,
    PHONE,
    figure,
    press,
    type_class,
)
from tests.console.helpers import eventually, send
from tests.servers import frozen

TEAMS = {
    "billing": "invoice refund charged payment",
    "delivery": "parcel courier shipped tracking",
    "login": "password locked username reset",
}


def until_nothing_is_stored(page):
    """The list can show an answer as learned before the reply to its own request has come."""
    eventually(lambda: page.evaluate("localStorage.length"), lambda length: length == 0)


def tickets(count):
    """Give texts, each with the team that it is for."""
    pick = random.Random(0)
    teams = [pick.choice(list(TEAMS)) for _ in range(count)]
    words = (" ".join(pick.sample(TEAMS[team].split(), 2)) for team in teams)
    return {f"help with {w} case{n}": t for n, (w, t) in enumerate(zip(words, teams, strict=True))}


def test_reviewing_and_teaching_by_keyboard(
    page, fork, serve, kafka, redis_url, name, new_topic, tmp_path
):
    labels, events, review, output = (new_topic() for _ in range(4))
    pick, model = random.Random(0), Classifier(min_confidence=0.9)
    for n in range(600):  # Twelve classes, each at times taken for the next, and one often.
        label = (n + (pick.random() < (0.4 if n % 12 == 3 else 0.03))) % 12
        model.learn_one(f"topic{n % 12} word{pick.randrange(40)}", f"class{label}")
    model.save(tmp_path / "model.snb")
    run("import", tmp_path / "model.snb", "--store", redis_url, "--model", name)
    send(kafka, events, {"text": "my parcel never came"}, {"id": 2, "text": "topic3 parcel"})
    servers, metrics = ("--kafka", kafka, "--store", redis_url, "--model", name), free_port()
    fork("learn", "--topic", labels, *servers)
    scoring = "--topic", events, "--output", output, "--metrics-port", metrics
    fork("score", *scoring, "--review-topic", review, *servers)
    teaching = "--review-topic", review, "--labels-topic", labels
    drift = "--scorer-metrics", f"127.0.0.1:{metrics}"
    page.goto(serve(*teaching, *drift, *servers).url)
    learned = figure(page, "Events learned").locator("strong")

    expect(figure(page, "Estimated accuracy")).to_contain_text(re.compile("likely .* Abstained on"))
    expect(page.locator("#waiting")).to_have_text("2 waiting")
    page.get_by_role("button", name="my parcel never came").press("Enter")
    said = re.compile(r"Not sure.*only [\d.]+% sure, and answers from 90.0%.*Unfamiliar")
    expect(page.locator("#verdict")).to_contain_text(said)
    first = page.locator(".choice").nth(1).get_attribute("data-class")
    page.keyboard.press("2")
    expect(page.locator("#receipt")).to_contain_text(f"Learned. {first} went from")
    expect(page.locator("#chances .leader")).to_contain_text(first)
    expect(learned).to_have_text("601")

    expect(page.get_by_role("button", name="Next event")).to_be_focused()
    type_class(page, "delivery", is_new=True)
    expect(page.locator("#receipt")).to_contain_text("Learned. delivery went from")
    expect(page.locator("#chances .leader")).to_contain_text("delivery")
    expect(learned).to_have_text("601")

    page.set_viewport_size({"width": 320, "height": 640})
    page.keyboard.press("n")
    expect(page.locator(".shaded")).to_have_text("topic3 parcel")
    expect(page.locator(".choice")).to_have_count(4)
    page.keyboard.press("1")
    expect(learned).to_have_text("602")
    expect(page.locator("#review")).to_contain_text("Nothing to review")
    page.get_by_role("button", name="Take back").press("Enter")
    expect(learned).to_have_text("601")
    expect(page.locator("#queue")).to_contain_text("topic3 parcel")

    expect(page.locator("#drift .gauges")).to_contain_text("Abstentions100.0%")
    page.get_by_role("button", name="Recall").press("Enter")
    recalls = [int(t.split("%")[0]) for t in page.locator("td.recall").all_inner_texts()]
    assert recalls == sorted(recalls) != sorted(recalls, reverse=True)
    everything = page.get_by_role("button", name=re.compile("all .* confusions"))
    confusions = int(everything.inner_text().split()[2])
    everything.press("Enter")
    expect(page.locator("#confusions tbody tr")).to_have_count(confusions)
    assert page.evaluate("document.documentElement.scrollWidth") == 320


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_file_with_no_labels_becomes_a_model_by_keyboard(page, serve, tmp_path, size):
    truth, source, output = tickets(200), tmp_path / "tickets.csv", tmp_path / "labels.jsonl"
    source.write_text("\n".join(["Message", *truth]))
    options = source, "--text", "Message", "--output", output
    served = serve(*options, command="label")
    page.set_viewport_size(size)
    page.goto(served.url)
    text, receipt = page.get_by_role("textbox", name="Message"), page.locator("#receipt")
    expect(page.locator("#guide")).to_contain_text(re.compile("Start here.*0 of about 200"))
    expect(page.locator("#waiting")).to_have_text("200 waiting")

    given = {}
    for _ in range(9):
        team = truth[message := text.input_value()]
        type_class(page, team, is_new=team not in given.values())
        given[message] = team
        expect(receipt).to_contain_text(f"Learned. {team}")
        page.keyboard.press("n")
    expect(page.locator("#guide")).to_contain_text(re.compile("Keep going.*9 of about 200"))
    expect(page.locator("#queue li").first).to_contain_text("Perhaps")

    junk = text.input_value()
    page.keyboard.press("d")
    expect(receipt).to_contain_text("Dismissed")
    page.keyboard.press("n")
    text.press("End")  # An edit that is undone leaves it the same event.
    press(page, "Space", "Backspace", "Tab")
    expect(page.locator("#try-it-title")).to_have_text("Review this event")
    slipped = text.input_value()
    page.locator("#try-it-title").focus()
    type_class(page, "delivry", is_new=False)
    expect(page.get_by_role("button", name="Use delivery")).to_be_focused()
    page.keyboard.press("Enter")
    expect(receipt).to_contain_text("Learned. delivery")
    assert page.evaluate("document.documentElement.scrollWidth") == size["width"]

    served.process.kill()
    page.goto(serve(*options, command="label").url)
    expect(page.locator("#waiting")).to_have_text("189 waiting")
    page.locator("#answers button").first.press("Enter")
    expect(text).to_have_value(slipped)
    page.get_by_role("button", name="Take back").press("Enter")
    expect(page.locator("#waiting")).to_have_text("190 waiting")

    rows = list(map(json.loads, output.read_text().splitlines()))
    assert {row["Message"]: row["label"] for row in rows} == given
    assert junk not in given
    store = "--store", tmp_path / "model.snb"
    run("train", output, "--text", "Message", *store)
    guesses = [p["label"] for p in lines("predict", "--file", source, "--json", *store)]
    assert sum(map(str.__eq__, guesses, truth.values())) >= 180


def test_no_answer_is_lost_behind_a_token_and_tls_with_a_kafka_that_hangs(
    page, fork, serve, tls_proxy, own_kafka, redis_url, name, tmp_path
):
    broker, settings = own_kafka(), tmp_path / "kafka.properties"
    settings.write_text("delivery.timeout.ms=2000\nrequest.timeout.ms=1000\n")
    servers = "--kafka", broker.address, "--store", redis_url, "--model", name
    send(broker.address, "events", *({"id": n, "text": t} for n, t in enumerate(tickets(4))))
    fork("learn", "--topic", "labels", *servers)
    fork("score", "--topic", "events", "--output", "out", "--review-topic", "review", *servers)
    teaching = "--review-topic", "review", "--labels-topic", "labels", "--kafka-config", settings
    url = tls_proxy(serve(*teaching, *servers, STREAM_NB_ACCESS_TOKEN="open-sesame").url)
    other, receipt = page.context.new_page(), page.locator("#receipt")
    for tab in (other, page):
        tab.goto(url)
        tab.get_by_label("Access token").fill("open-sesame")
        tab.keyboard.press("Enter")
        expect(tab.locator("#waiting")).to_have_text("4 waiting")
        tab.locator("#queue button", has_text="case0").press("Enter")
        type_class(tab, "first" if tab is page else "second", is_new=False)
        expect(tab.locator("#new-class button")).to_be_focused()

    page.keyboard.press("Enter")
    expect(receipt).to_contain_text("Learned. first")
    other.keyboard.press("Enter")
    expect(other.locator("#unsaved")).to_contain_text("someone has answered “first” already")
    other.get_by_role("button", name="Use mine").press("Enter")
    expect(other.locator("#receipt")).to_contain_text("Learned. second")
    expect(receipt).to_contain_text("Someone else has since given it “second”")
    expect(page.get_by_role("rowheader")).to_have_text(["second"])
    other.close()

    page.on("dialog", lambda dialog: dialog.accept())
    with frozen(broker):
        for keys in ("1", "21", "1"):  # The second is changed while the first is on its way.
            page.keyboard.press("n")
            expect(page.locator(".choice")).to_have_count(2)
            press(page, *keys)
        page.reload()
        said = "4 answers are not saved yet. Kafka, which carries the events and the answers, can"
        expect(page.locator("#unsaved")).to_contain_text(said)
        with page.expect_event("close"):
            page.close(run_before_unload=True)
        page = page.context.new_page()
        page.goto(url)
        page.get_by_label("Access token").fill("open-sesame")
        page.keyboard.press("Enter")
        expect(page.locator("#unsaved")).to_contain_text(said)
    expect(page.locator("#answers .small")).to_have_text(["Learned: second"] * 4)
    expect(page.locator("#unsaved")).to_be_empty()
    assert lines("inspect", "--json", *servers)[0]["classes"] == {"second": 4}
    until_nothing_is_stored(page)


def test_the_answers_of_a_tab_that_crashes_are_sent_by_the_next(page, serve, tmp_path):
    source = written(tmp_path / "in.jsonl", [{"text": text} for text in tickets(3)])
    url = serve(source, "--output", output := tmp_path / "out.jsonl", command="label").url
    page.route("**/api/labels*", lambda route: route.abort())
    page.goto(url)
    expect(page.locator("#other")).to_be_visible()
    type_class(page, "billing", is_new=True)
    expect(page.locator("#unsaved")).to_contain_text("1 answer is not saved yet")
    with page.expect_event("crash"), pytest.raises(Error):
        page.goto("chrome://crash")

    page = page.context.new_page()
    page.add_init_script("const now = Date.now; Date.now = () => now() + 60_000")  # a minute on
    page.goto(url)
    expect(page.locator("#answers .small")).to_have_text(["Learned: billing"])
    assert json.loads(output.read_text())["label"] == "billing"
    until_nothing_is_stored(page)


@pytest.mark.parametrize("is_hidden", [False, True], ids=["shown", "hidden"])
def test_an_unsent_answer_waits_for_its_own_file(page, serve, tmp_path, monkeypatch, is_hidden):
    def label_in(folder):
        (tmp_path / folder).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / folder)
        written(tmp_path / folder / "in.jsonl", [{"text": text} for text in tickets(3)])
        return serve("in.jsonl", "--port", port, command="label")

    port = free_port()
    server = label_in("ours")
    page.goto(server.url)
    expect(page.locator("#other")).to_be_visible()
    server.process.terminate()
    page.evaluate("dispatchEvent(new Event('pagehide'))")  # as if it was left, and gone back to
    type_class(page, "billing", is_new=True)
    expect(page.locator("#unsaved")).to_contain_text("1 answer is not saved yet")
    page.evaluate("value => Object.defineProperty(document, 'hidden', {value})", is_hidden)

    server = label_in("theirs")
    expect(page.locator("#unsaved")).to_be_empty()
    server.process.terminate()
    assert not (tmp_path / "theirs/in.labels.jsonl").exists()

    label_in("ours")
    page.reload()
    expect(page.locator("#answers .small")).to_have_text(["Learned: billing"])


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_suspect_label_is_corrected_by_keyboard(
    page, fork, serve, kafka, redis_url, name, new_topic, tmp_path, size
):
    rows = [{"id": n, "text": t, "label": c} for n, (t, c) in enumerate(tickets(90).items())]
    rows.append({"id": "slip", "text": "refund this invoice payment", "label": "login"})
    rows.append({"id": "odd", "text": "locked parcel courier", "label": "login"})
    store, (labels, review) = ("--store", redis_url, "--model", name), (new_topic(), new_topic())
    run("train", file := written(tmp_path / "rows.jsonl", rows), *store)
    servers = *store, "--kafka", kafka
    ask = "suspects", "--file", file, "--review-topic", review, "--json", *servers
    assert [each["id"] for each in lines(*ask)] == ["slip", "odd"]
    fork("learn", "--topic", labels, *servers)
    page.set_viewport_size(size)
    page.goto(serve("--review-topic", review, "--labels-topic", labels, *servers).url)

    for guess, key, label in (("billing", "1", "billing"), ("delivery", "2", "login")):
        expect(page.locator("#suspicion")).to_contain_text(
            f"login, but the other events suggest {guess}"
        )
        expect(page.locator(".choice")).to_have_count(3)
        page.keyboard.press(key)
        expect(page.locator("#receipt")).to_contain_text(f"Learned. {label}")
        page.keyboard.press("n")
    expect(figure(page, "Events learned").locator("strong")).to_have_text("92")

    assert [each["id"] for each in lines(*ask)] == ["odd"]  # A person has kept that one.
    send(kafka, review, {"text": "one more"})
    expect(page.locator("#queue .preview")).to_have_text(["one more"])


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_tags_are_given_by_keyboard(page, serve, tmp_path, size):
    (spec := tmp_path / "spec.toml").write_text("multilabel = true")
    rows = [{"text": text, "label": [team]} for text, team in tickets(60).items()]
    asked = "refund invoice payment", "parcel courier tracking", "password locked reset"
    source = written(tmp_path / "rows.jsonl", [*rows, *({"text": text} for text in asked)])
    output, receipt = tmp_path / "labels.jsonl", page.locator("#receipt")
    page.set_viewport_size(size)
    page.goto(serve(source, "--spec", spec, "--output", output, command="label").url)

    def show(text, verdict):
        page.locator("#queue button", has_text=text).press("Enter")
        expect(page.locator(".verdict")).to_have_text(verdict)

    show("refund", "billing")
    type_class(page, "urgent", is_new=True, noun="tag")
    expect(page.locator(".choice[aria-pressed=true] bdi")).to_have_text(["billing", "urgent"])
    page.keyboard.press("s")
    expect(receipt).to_contain_text("Learned. billing, urgent")
    show("parcel", "delivery")
    page.keyboard.press("1")
    type_class(page, "Login", is_new=False)
    expect(page.locator(".choice[aria-pressed=true] bdi")).to_have_text(["login"])
    show("password", "login")  # Moving on saves what was ticked.
    press(page, "1", "s")
    expect(receipt).to_contain_text("Learned. no tags")

    page.locator("#token").fill("refund")
    expect(page.locator("#counts li bdi")).to_have_text(["billing", "billing", "urgent"])
    assert "class" not in page.locator("main").inner_text().lower()

    saved = [json.loads(line)["label"] for line in output.read_text().splitlines()]
    assert saved == [["billing", "urgent"], ["login"], []]
    assert page.evaluate("document.documentElement.scrollWidth") == size["width"]
