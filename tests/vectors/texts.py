MINI_LM = "Xenova/all-MiniLM-L6-v2"

TEXTS = {  # of equal length, so that the encoder takes them together
    "food": ["bake the bread", "boil some rice", "fry an egg", "slice the cheese"],
    "travel": ["book a flight", "catch the train", "rent a car", "board the ferry"],
}
EVENTS = [
    {"id": text, "text": text, "label": label} for label, texts in TEXTS.items() for text in texts
]


def fields(source, **options):
    return {"text": {"type": "text", "embed": str(source), **options}}
