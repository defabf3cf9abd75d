"""`init` and `tune`, which print a spec."""

import sys
from collections.abc import Sequence
from typing import Annotated

import tomli_w

from stream_nb.analysis import tuning
from stream_nb.analysis.propose import propose
from stream_nb.analysis.sampling import sample
from stream_nb.cli import options as o
from stream_nb.cli.files import InputFile, Reading
from stream_nb.cli.reports import merged_rows
from stream_nb.cli.terminal import Rows, err, print_json, progress, warn
from stream_nb.learning.labels import LabelReader
from stream_nb.spec import Spec

SAMPLE = 10_000
Sample = Annotated[int, o.option("sample", "The most events to draw from the file.", min=1)]


def init(
    file: o.File,
    label: o.Label = None,
    most: Sample = SAMPLE,
    json: o.Json = False,
    *,
    reading: Reading,
) -> None:
    """Propose a spec from a sample of a file.

    Save it with `> spec.toml`, look it over, and pass it to other commands as `--spec`.
    """
    names = [label or "label", "text", "id"]  # These also name two columns that have no header.
    rows = sample(InputFile(file, reading).as_written(names, doing="Sampling"), most).items
    events = [row.event for row in rows if row.event]
    proposal = propose(events, label, is_table=any(row.is_cells for row in rows))
    Spec.parse(proposal.settings)
    if proposal.left_out:
        warn(f"Left out {', '.join(map(repr, proposal.left_out))}; the TOML's comments say why.")
    if json:
        print_json(proposal.settings)
    else:
        sys.stdout.buffer.write(proposal.toml().encode())  # TOML is UTF-8, whatever the locale.


def tune(
    file: o.File,
    most: Sample = SAMPLE,
    json: o.Json = False,
    spec: o.Spec = None,
    label: o.Label = None,
    text: o.Text = None,
    variant: o.Variant = None,
    alpha: o.Alpha = None,
    *,
    reading: Reading,
) -> None:
    """Cross-validate variants and α on a sample of a file, and print the best spec.

    `--variant` or `--alpha` fixes that setting. The table of results goes to standard error.
    """
    overrides = o.overrides(spec, label, text, variant, alpha)
    fresh, specs = overrides.fresh(), tuning.candidates(overrides)
    rows = InputFile(file, reading).read(fresh, LabelReader(fresh, ()).read, doing="Sampling")
    (examples, merged), results = tuning.examples(rows, fresh, most), []
    with progress("Tuning", len(specs)) as advance:
        for result in tuning.cross_validate(specs, examples):
            results.append(result)
            advance(len(results))
    best = tuning.best(results, specs)

    warn(f"Accuracy over {tuning.FOLDS} folds of {len(examples):,} events; * marks the best.")
    if merged:
        warn(merged_rows(merged))
    err.print(_table(results, best))
    if not best.spec.formula.reversible:
        warn("nbsvm depends on the order of events, and cannot wholly undo one that it learned.")
    settings = tuning.proposal(overrides, best.spec)
    if json:
        print_json(settings)
    else:
        tomli_w.dump(settings, sys.stdout.buffer)


def _table(results: Sequence[tuning.Result], best: tuning.Result) -> Rows:
    cells = {
        (r.spec.variant, r.spec.smoothing): "*" * (r is best) + f"{r.accuracy:.1%}" for r in results
    }
    alphas = sorted({alpha for _, alpha in cells})
    table = Rows("variant", *(f">α = {alpha:g}" for alpha in alphas))
    for variant in dict.fromkeys(variant for variant, _ in cells):
        table.add(variant, *(cells.get((variant, alpha), "") for alpha in alphas))
    return table
