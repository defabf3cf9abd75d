"""The page shows a model, in a headless Chromium, served by the real command."""

import re
import shlex
import subprocess
from functools import partial

from playwright.sync_api import Route, expect

from stream_nb import Classifier
from tests.cli.running import run
from tests.console.browsing import HTML_CLASS, HTML_TOKEN, PHONE, Line, figure, press
from tests.console.helpers import MESSAGES, saved, send
from tests.servers import require_program


def test_the_page_follows_a_learner(page, fork, serve, kafka, own_redis, new_topic, tmp_path):
    redis, topic, spec = own_redis(), new_topic(), tmp_path / "spec.toml"
    spec.write_text('[fields]\ntext = "text"\ntags = "tokens"\n')
    servers = "--kafka", kafka, "--store", redis.url

    feed = partial(send, kafka, topic)

    url, requests = serve(*servers).url, []
    page.on("request", lambda request: requests.append(request))
    page.goto(url)
    expect(page.locator("#welcome h2")).to_have_text("No model yet")

    fork("learn", "--topic", topic, "--spec", spec, *servers)
    feed({"text": "hello", "tags": ["friend"], "label": "ham"})
    expect(page.locator(".verdict")).to_have_text("One class so far")

    feed(*({"text": text, "label": label} for text, label in MESSAGES.items()))
    page.get_by_role("textbox", name="text").press_sequentially("prize refund")
    expect(page.locator(".verdict")).to_have_text("spam")
    expect(page.locator("#verdict")).to_contain_text("Not calibrated yet")
    expect(page.locator(".shaded")).to_have_text("prize refund")
    expect(page.locator(".shaded mark.for")).to_have_text(["prize"])

    feed(*[{"text": "prize refund", "tags": [HTML_TOKEN], "label": HTML_CLASS}] * 20)
    expect(page.locator(".verdict")).to_have_text(HTML_CLASS)
    expect(figure(page, "Events learned").locator("strong")).to_have_text("26")
    expect(figure(page, "Lag")).to_contain_text(f"Caught up with {topic}")
    expect(page.locator("#figures")).to_contain_text("too few to tell")
    expect(page.locator("#confusions")).to_contain_text(f"{HTML_CLASS}taken for spam")
    expect(page.locator("#other, #review, #drift").locator("visible=true")).to_have_count(0)
    expect(page.locator("#reliability circle").first).to_be_visible()
    expect(page.get_by_role("textbox", name="text")).to_be_focused()

    expect(page.get_by_role("rowheader").first).to_have_text(HTML_CLASS)
    page.locator(".classes .chip", has_text=HTML_TOKEN).click()
    expect(page.locator("#counts li")).to_have_text([f"{HTML_CLASS}20 / 20"])
    expect(page.locator("#counts")).to_be_focused()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="Copied")).to_be_focused()
    _, *arguments = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert arguments[:2] == ["-u", redis.url]
    assert subprocess.check_output([require_program("redis-cli"), *arguments]) == b"20\n"
    expect(page.locator("main img, main script")).to_have_count(0)
    assert page.title() == "default · stream-nb"

    redis.kill()
    expect(page.locator("#state")).to_have_text("Store away")
    page.get_by_role("textbox", name="text").fill("lunch at noon")
    expect(page.locator(".verdict")).to_have_text("ham")

    assert all(request.url.startswith(url) for request in requests)
    assert sum(request.is_navigation_request() for request in requests) == 1


def test_many_classes_and_mixed_fields_by_keyboard_on_a_phone(page, serve, no_kafka, tmp_path):
    model = Classifier(fields={"age": "number", "note": "text", "plan": "category"})
    for n in range(77):
        event = {"age": 20 + n, "note": f"word{n} other{n}", "plan": f"plan{n % 3}"}
        model.learn_many([event, event | {"age": 60}], [f"{'long' * 12}_{n:02}"] * 2)
    model.save(tmp_path / "model.snb")
    options = "--store", tmp_path / "model.snb", "--kafka", no_kafka
    served = serve(*options, STREAM_NB_ACCESS_TOKEN="open-sesame")
    page.set_viewport_size({"width": 320, "height": 640})
    statuses, slow = Line(page, "**/api/status"), []
    page.goto(served.url)

    expect(page.get_by_label("Access token")).to_be_focused()
    statuses.handle = slow.append
    page.keyboard.type("wrong\n")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")  # a poll, meanwhile
    for _ in range(2):
        while not slow:
            page.wait_for_timeout(20)
        with page.expect_response("**/api/status"):
            slow.pop().continue_()
    statuses.handle = Route.continue_
    for route in slow:
        route.continue_()
    page.wait_for_timeout(100)
    expect(page.get_by_role("alert")).to_have_text("That is not the access token.")
    page.keyboard.type("open-sesame\n")
    expect(page.get_by_role("rowheader")).to_have_count(12)
    expect(page.locator("#choices option")).to_have_count(3)

    expect(page.get_by_label("note", exact=True)).to_be_focused()
    page.keyboard.type("word42")
    page.keyboard.press("Tab")
    page.keyboard.type("old")
    age, plan = (page.get_by_label(name, exact=True) for name in ("age", "plan"))
    expect(age).to_have_accessible_description("Type a number in digits, such as 1234.5.")
    expect(age).to_have_attribute("aria-invalid", "true")
    age.fill("61")
    plan.fill("plan9")
    expect(plan).to_have_accessible_description("The model has never seen this value.")
    expect(page.locator(".verdict")).to_have_text(re.compile("_42$"))

    page.get_by_role("button", name="Show all 77 classes").press("Enter")
    expect(page.get_by_role("rowheader")).to_have_count(77)
    for _ in range(2):
        page.get_by_role("button", name="Class", exact=True).press("Enter")
    expect(page.get_by_role("rowheader").first).to_have_text(re.compile("_76$"))
    page.get_by_label("Filter classes").fill("_76")
    expect(page.get_by_role("rowheader")).to_have_count(1)
    for key in (*["Tab"] * 5, "ArrowRight", "Enter"):
        page.keyboard.press(key)
    second = page.locator(".classes .chip").nth(1).get_attribute("data-token")
    expect(page.locator("#counts h3")).to_contain_text(second)
    page.keyboard.press("Escape")
    expect(page.locator(".classes .chip").nth(1)).to_be_focused()
    assert page.evaluate("document.documentElement.scrollWidth") == 320

    served.process.terminate()
    expect(page.locator("#state")).to_have_text("Disconnected")


def test_a_long_form_keeps_its_answer_in_view_and_copy_is_near(
    page, serve, no_kafka, redis_url, name, tmp_path
):
    model = Classifier(fields={"a note": "text"} | {f"field{n}": "category" for n in range(14)})
    labels = ["billing", "biling", *(f"class{n}" for n in range(50))]
    model.learn_many([{"a note": "ask bob@example.com"}] * len(labels), labels)
    model.save(tmp_path / "model.snb")
    run("import", tmp_path / "model.snb", "--store", redis_url, "--model", name)
    page.set_viewport_size(PHONE)
    page.goto(serve("--store", redis_url, "--model", name, "--kafka", no_kafka).url)

    page.get_by_label("a note", exact=True).fill("ask")
    expect(page.locator(".verdict")).to_be_in_viewport(ratio=1)
    expect(page.locator("#alike")).to_contain_text("biling and billing have nearly the same name")
    page.locator("#token").fill("bob@example.com")
    expect(page.locator("#counts h3")).to_contain_text("“<email>” in a note: counted in 52")
    press(page, "Tab", "ArrowDown", "Tab")
    expect(page.get_by_role("button", name="Copy")).to_be_focused()


def test_a_chip_looks_up_its_own_token(page, serve, no_kafka, tmp_path):
    model = Classifier(fields={"age": "number", "hours": "binned", "street": "category"})
    events = [{"age": age, "hours": 50} for age in (20, 25, 50, 55)]
    events[0]["street"], events[2]["street"] = "two\nlines", "High Street"
    model.learn_many(events, ["young", "young", "old", "old"])
    model.save(path := tmp_path / "model.snb")
    page.goto(serve("--store", path, "--kafka", no_kafka).url)

    page.locator(".classes .chip", has_text="two lines").click()
    expect(page.locator("#counts li")).to_have_text(["young1 / 2"])

    page.get_by_label("age", exact=True).fill("50")
    page.locator(".reasons .chip", has_text="age").click()
    expect(page.locator("#counts")).to_contain_text("“age” is a number field")
    page.locator("#token").fill("50")
    expect(page.locator("#counts h3")).to_contain_text("“50” in hours")


def test_a_model_that_comes_with_another_spec_is_explained(page, serve, no_kafka, tmp_path):
    options = "--store", tmp_path / "model.snb", "--kafka", no_kafka, "--variant", "multinomial"
    page.goto(serve(*options).url)
    expect(page.locator("#welcome h2")).to_have_text("No model yet")

    saved(tmp_path / "model.snb")
    expect(page.locator("#notice")).to_contain_text("counts differently")
    expect(page.locator("#welcome")).to_be_hidden()
    assert page.request.post(f"{page.url}predict", data={"text": "a"}).status == 503
    assert "503" in page.request.get(f"{page.url}openapi.json").text()


def test_the_page_follows_an_alias(page, serve, no_kafka, redis_url, name, tmp_path):
    wider = Classifier(fields={"text": "text", "plan": "category"})
    wider.learn_many([{"text": "prize", "plan": "gold"}, {"text": "down"}], ["sales", "outage"])
    wider.save(tmp_path / "new")
    for file in (saved(tmp_path / "old"), tmp_path / "new"):
        run("import", file, "--store", redis_url, "--model", f"{name}-{file.name}")
    run("alias", name, f"{name}-old", "--store", redis_url)
    options = "--store", redis_url, "--model", name, "--kafka", no_kafka
    page.goto(serve(*options).url)
    page.get_by_role("textbox", name="text").fill("prize")
    expect(page.locator(".verdict")).to_have_text("spam")

    for model, label, token, boxes in (("new", "sales", "down", 2), ("old", "spam", "lunch", 1)):
        run("alias", name, f"{name}-{model}", "--store", redis_url)
        expect(page.locator("#name")).to_have_text(f"{name} → {name}-{model}")
        expect(page.locator(".verdict")).to_have_text(label)
        expect(page.locator(".classes .chip", has_text=token).first).to_be_visible()
        expect(page.locator("#fields label")).to_have_count(boxes)
        expect(page.get_by_role("textbox", name="text")).to_have_value("prize")
