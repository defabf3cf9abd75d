"""The names of the tables that a model is made of."""

CLASSES = "classes"
PER_FEATURE = ("counts:", "weights:", "gradients:")
MODEL_TABLES = (CLASSES, "fields:", "moments:", *PER_FEATURE)


def family(kind: str, field: str) -> str:
    """Name a field's tables of one kind. One class's table is `<family>:<class>`."""
    return f"{kind}:{field.replace('%', '%25').replace(':', '%3A')}"


def split(table: str) -> tuple[str, str]:
    """Give the family and the class of a table."""
    kind, field, label = table.split(":", 2)
    return f"{kind}:{field}", label
