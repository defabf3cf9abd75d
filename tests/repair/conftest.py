from tests.workers.conftest import pipeline

__all__ = ["pipeline"]
