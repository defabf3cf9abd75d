"""Made-up tenants. They share a language, but each has a few topics and names them in its way."""

import random

TENANT = "tenant"
TOPICS, FILLERS = 40, 30


def tenants(count: int, seed: int = 0) -> tuple[list[dict], list[dict]]:
    """Give labelled events to learn, of which most tenants have under 20, and others to test on."""
    pick, train, test = random.Random(seed), [], []
    for number in range(count):
        topics = pick.sample(range(TOPICS), pick.randint(2, 6))
        size = max(round(14 * pick.lognormvariate(0, 0.8)), 2)
        events = [_event(pick, f"firm{number}", pick.choice(topics)) for _ in range(size + 20)]
        train += events[:size]
        test += events[size:]
    pick.shuffle(train)
    return train, test


def _event(pick: random.Random, tenant: str, topic: int) -> dict:
    words = [f"usual{int(FILLERS * pick.random() ** 2)}" for _ in range(4)]
    for _ in range(3):
        about = topic if pick.random() < 0.8 else pick.randrange(TOPICS)
        words.append(f"topic{about}word{int(12 * pick.random() ** 2)}")
    pick.shuffle(words)
    return {TENANT: tenant, "text": " ".join(words), "label": f"{tenant} queue {topic}"}
