"""Each witness's resident memory over a run."""

from collections import defaultdict
from statistics import median

from tests.faults.rig import Rig

LEAST_SAMPLES = 40  # Fewer would judge the warming up.
MOST_GROWTH = 0.10


class Memory:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._megabytes: dict[str, list[float]] = defaultdict(list)

    def sample(self) -> None:
        for role, worker in self._rig.witnesses.items():
            self._megabytes[role].append(worker.metric("process_resident_memory_bytes") / 1e6)

    def growth(self) -> dict[str, float]:
        """Give each witness's growth from the run's second quarter to its last, as a share.

        A leak raises the lowest reading. The others swing by a fifth with the batches in hand.
        """
        return {
            worker: min(_parts(samples, 4)[3]) / min(_parts(samples, 4)[1]) - 1
            for worker, samples in self._megabytes.items()
            if len(samples) >= LEAST_SAMPLES
        }

    def is_flat(self) -> bool:
        return all(share <= MOST_GROWTH for share in self.growth().values())

    def __str__(self) -> str:
        lines, growth = (
            ["Resident memory in MB, from the start of the run to its end:"],
            self.growth(),
        )
        for worker, samples in sorted(self._megabytes.items()):
            row = "".join(f"{median(part):5.0f}" for part in _parts(samples, min(len(samples), 10)))
            note = f"  {growth[worker]:+.1%} since the second quarter" if worker in growth else ""
            lines.append(f"  {worker:6}{row}{note}")
        if not growth:
            lines.append(f"Growth is judged only in runs of {LEAST_SAMPLES} faults or more.")
        elif not self.is_flat():
            lines.append(f"A witness grew by more than {MOST_GROWTH:.0%}.")
        return "\n".join(lines)


def _parts(samples: list[float], parts: int) -> list[list[float]]:
    size = len(samples)
    return [samples[size * n // parts : size * (n + 1) // parts] for n in range(parts)]
