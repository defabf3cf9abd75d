"""Synthetic support tickets, put together from phrases. No real person wrote or labelled them."""

import csv
import random
from pathlib import Path
from typing import Any

from stream_nb.errors import StreamNBError

# For each team: what a ticket is about, and what is said of it.
TEAMS = {
    "billing": (
        "invoice, refund, subscription, receipt, card payment, discount code, annual plan, VAT "
        "number, direct debit, renewal, statement, trial fee, credit note, price",
        "was charged twice, shows the wrong amount, went up without warning, is still unpaid, "
        "costs more than agreed, was declined by my bank, is in the wrong currency, is overdue",
    ),
    "delivery": (
        "parcel, package, order, tracking number, courier, return label, box, shipment, pickup "
        "slot, replacement, customs form, pallet, second item, gift",
        "never arrived, went to my neighbour, is stuck at the depot, came crushed, was left in the "
        "rain, is a week late, was sent to my old address, says delivered",
    ),
    "account": (
        "password, login, username, profile, security key, recovery code, email address, phone "
        "number, admin role, invitation, workspace, authenticator, session, passkey",
        "is locked, has expired, needs a reset, was changed by someone else, is not recognised, "
        "should be deleted, belongs to a former colleague, signs me out",
    ),
    "technical": (
        "app, dashboard, export, API, search page, upload, webhook, chart, browser extension, "
        "sync, editor, latest update, database import, notification",
        "crashes on start, returns error 500, freezes, is very slow, times out, shows a blank "
        "screen, drains my battery, throws an exception",
    ),
}
VAGUE = "is not working, looks wrong, has a problem, is missing, needs a look, confuses me"
OPENINGS = ("", "", "Hello, ", "Hi team, ", "Urgent: ", "Good morning, ", "Not again: ")
ENDINGS = ("", "", " Please help.", " Thanks!", " Can you check?", " What should I do?")
MISROUTED = 0.03  # Real labels are not all right either.


def tickets(count: int = 2000) -> list[dict[str, Any]]:
    pick = random.Random(0)

    def one_of(phrases: str) -> str:
        return pick.choice(phrases.split(", "))

    made = []
    for number in range(count):
        team = pick.choice(list(TEAMS))
        subjects, complaints = TEAMS[team]
        complaint = one_of(VAGUE if pick.random() < 0.4 else complaints)
        text = f"{pick.choice(OPENINGS)}my {one_of(subjects)} {complaint}.{pick.choice(ENDINGS)}"
        label = pick.choice(list(TEAMS)) if pick.random() < MISROUTED else team
        made.append({"id": f"t-{number}", "text": text[0].upper() + text[1:], "label": label})
    return made


def save(path: Path) -> None:
    try:
        with path.open("x", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, ["id", "text", "label"])
            writer.writeheader()
            writer.writerows(tickets())
    except OSError as error:
        raise StreamNBError(f"cannot write {path}: {error.strerror}") from None
