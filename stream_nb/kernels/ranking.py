"""Find the features that mark each class most strongly."""

import numpy as np

from stream_nb.kernels.jit import kernel
from stream_nb.kernels.matrix import COUNTS, LAYERS, Matrix
from stream_nb.kernels.types import Mask, Records

RANKED = np.dtype([("row", "i4"), ("count", "i8"), ("strength", "f8")], align=True)


@kernel
def strongest(matrix: Matrix, features: Records, tables: Mask, most: int) -> Records:
    """Give classes × `most` features of these tables, strongest first. Ties go to the oldest."""
    places, columns, values, totals, _, _ = matrix
    best, sizes = np.zeros((totals.shape[2], most), RANKED), np.zeros(len(tables))
    for table in range(len(tables)):
        for total in totals[table, COUNTS]:
            sizes[table] += total["sum"]
    for row in range(len(features) if most else 0):
        table, start, n_f = features[row]["table"], places[row]["start"], 0
        cells = range(start, start + places[row]["length"] * tables[table])
        for cell in cells:
            n_f += values[cell] * (columns[cell] % LAYERS == COUNTS)
        for cell in cells:
            if columns[cell] % LAYERS == COUNTS:
                c, n = columns[cell] // LAYERS, values[cell]
                T_c = totals[table, COUNTS, c]["sum"]
                strength = np.log(1 + n) * np.log(
                    n / T_c * (sizes[table] - T_c + 1) / (n_f - n + 1)
                )
                if strength > best[c, -1]["strength"]:
                    i = most - 1
                    while i and strength > best[c, i - 1]["strength"]:
                        best[c, i] = best[c, i - 1]
                        i -= 1
                    best[c, i]["row"], best[c, i]["count"], best[c, i]["strength"] = (
                        row,
                        n,
                        strength,
                    )
    return best
