"""What the tests of the page share: sizes, awkward names, and ways to act on it."""

from playwright.sync_api import Route, expect

HTML_CLASS = '<img src="x" onerror="document.title=1">'
HTML_TOKEN = "<script>document.title=2</script>"
DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 360, "height": 740}


class Line:
    """Stands between a page and a path. Make it first: a key press can overtake a new route."""

    def __init__(self, page, path):
        self.handle = Route.continue_
        page.route(path, lambda route: self.handle(route))


def figure(page, title):
    return page.locator("#figures > div").filter(has=page.get_by_text(title, exact=True))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def type_class(page, label, *, is_new, noun="class"):
    page.keyboard.press("c")
    page.keyboard.type(f"{label}\n")
    if is_new:
        expect(page.get_by_role("button", name=f"Add it as a new {noun}")).to_be_focused()
        page.keyboard.press("Enter")
