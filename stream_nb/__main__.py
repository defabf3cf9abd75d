import gc
import os


def main() -> None:
    gc.set_threshold(200_000)  # Imports make many objects and little garbage.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # More threads only spin on our matrices.
    from stream_nb import cli

    cli.main()


if __name__ == "__main__":
    main()
