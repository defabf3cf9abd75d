import json

from stream_nb.store import open_store


def asked(pipeline, command, *options):
    """Run a command that reads Kafka too, and give its JSON."""
    kafka = [f"--kafka={pipeline.broker.address}", f"--client={pipeline.client}"]
    return json.loads(pipeline.run(command, *kafka, *options, "--json").splitlines()[-1])


def stored_counts(pipeline, model=None):
    store = open_store(pipeline.store, model or pipeline.model, writable=False)
    try:
        return store.replica().tables.flat()
    finally:
        store.close()
