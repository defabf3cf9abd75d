"""Show results as Markdown tables, as JSON and as a chart."""

import msgspec

from benchmarks.results import Rate, Target

CHARTED = ("sms", "banking77")


def markdown(results):
    targets = [
        (
            t.work,
            t.data,
            t.against,
            f"{t.ratio:.2f}×",
            f"{'≤' if t.at_most else '≥'} {t.goal:g}×",
            "met" if t.met else "**missed**",
            t.note,
        )
        for t in _only(Target, results)
    ]
    rates = [
        (
            r.work,
            r.data,
            r.contender,
            f"{r.per_second:,.0f}",
            f"{r.per_cpu_second:,.0f}",
            f"{r.accuracy:.1%}" if r.accuracy else "",
        )
        for r in _only(Rate, results)
    ]
    return "\n\n".join(
        [
            _table(("Work", "Data", "Against", "Ratio", "Target", "Result", "Note"), targets),
            _table(("Work", "Data", "Contender", "Events/s", "Events/CPU-s", "Accuracy"), rates),
        ]
    )


def as_json(results):
    targets = [msgspec.to_builtins(t) | {"met": t.met} for t in _only(Target, results)]
    return msgspec.json.encode({"targets": targets, "rates": _only(Rate, results)}).decode()


def chart(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 5), layout="constrained")
    grid = figure.subplots(2, len(CHARTED), sharey="row", height_ratios=(7, 3))
    for row, work in zip(grid, ("scoring", "learning"), strict=True):
        for axes, data in zip(row, CHARTED, strict=True):
            rates = [r for r in _only(Rate, results) if (r.work, r.data) == (work, data)][::-1]
            colours = ["#2563eb" if "stream_nb" in r.contender else "#9ca3af" for r in rates]
            bars = axes.barh(
                [r.contender for r in rates], [r.per_cpu_second for r in rates], color=colours
            )
            axes.bar_label(bars, fmt="{:,.0f}", padding=3)
            axes.set_title(
                f"{work.capitalize()} {data}, events per CPU-second", loc="left", size=10
            )
            axes.set_xticks([])
            axes.margins(x=0.2)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=100)


def _only(kind, results):
    return [result for result in results if isinstance(result, kind)]


def _table(headings, rows):
    rows = sorted(rows, key=lambda row: row[0])
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = [headings, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
