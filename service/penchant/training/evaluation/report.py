"""One HTML page with a model's figures, plots and strongest weights. It loads and runs nothing."""

from collections.abc import Mapping, Sequence
from html import escape
from importlib import resources

from penchant.locations import Location, writing
from penchant.model.explaining import strongest
from penchant.model.model import Model
from penchant.training.evaluation import plots
from penchant.training.evaluation.measures import Figures, Predictions, means
from penchant.training.evaluation.ranking import Ranking
from penchant.training.evaluation.table import figure_rows, shown

_WEIGHTS_SHOWN = 9
_HEADLINES = {
    "auc": ("AUC", "0.5 is chance"),
    "pr_auc": ("PR-AUC", "the base rate is chance"),
    "log_loss": ("Log loss", "lower is better"),
    "normalised_entropy": ("Normalised entropy", "below 1 beats the base rate"),
    "calibration": ("Calibration", "predicted ÷ observed; 1 is right"),
}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title} · Penchant</title>
<style>{style}</style>
<header><p class="brand">Penchant evaluation</p><h1>{title}</h1><p>{about}</p></header>
{notes}
<dl class="headlines">{headlines}</dl>
<div class="card">{table}</div>
{categories}
<footer>Headline figures are means over the categories. An orange dot marks the threshold, and a
dashed line is chance or, for calibration, perfection. A weight is a change in the logit: for a
number, for one standard deviation or, if it is raw, at its usual size.</footer>
</html>
"""


def write_report(
    path: Location,
    title: str,
    about: str,
    model: Model,
    predictions: Predictions,
    figures: Mapping[str, Figures],
    notes: Sequence[str] = (),
    table: Sequence[Sequence[str]] = (),
) -> None:
    """`notes` and `table` are what the command prints. By default the table is `figure_rows`."""
    averages = means(figures)
    weights = {
        name: [(one.term, one.effect) for one in strongest(model, name, _WEIGHTS_SHOWN)]
        for name in model.categories
    }
    page = _PAGE.format(
        title=escape(title),
        about=escape(about),
        style=resources.files(__package__).joinpath("report.css").read_text(encoding="utf-8"),
        headlines="".join(
            f'<div class="card"><dt>{heading}</dt><dd>{shown(measure, averages[measure])}</dd>'
            f'<dd class="hint">{hint}</dd></div>'
            for measure, (heading, hint) in _HEADLINES.items()
        ),
        notes="".join(f'<p class="card note">{escape(note)}</p>' for note in notes),
        table=_table(table or figure_rows(figures), len(figures)),
        categories="\n".join(
            _category(place, name, one, predictions.rankings[name], weights[name])
            for place, (name, one) in enumerate(figures.items())
        ),
    )
    with writing(path) as file:
        file.write(page.encode(errors="replace"))


def _table(table: Sequence[Sequence[str]], categories: int) -> str:
    """Each cell carries its heading, for pages too narrow to have a row on one line."""
    headings, *rows = table
    lines = []
    for place, (name, *cells) in enumerate(rows):
        is_mean = place == categories
        label = name if is_mean else f'<a href="#c{place}"><bdi>{escape(name)}</bdi></a>'
        values = "".join(
            f'<td data-heading="{heading}">{cell}</td>'
            for heading, cell in zip(headings[1:], cells, strict=True)
        )
        lines.append(f'<tr class="{"mean" * is_mean}"><th scope="row">{label}</th>{values}</tr>')
    head = "".join(f'<th scope="col">{heading}</th>' for heading in headings)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(lines)}</tbody></table>"


def _category(
    place: int, name: str, figures: Figures, ranking: Ranking, weights: Sequence[tuple[str, float]]
) -> str:
    panels = '<p class="none">Plots need both positives and negatives.</p>'
    if figures.auc is not None:
        panels = "".join(
            f"<figure><figcaption>{caption} <b>{shown(measure, getattr(figures, measure))}</b>"
            f"</figcaption>{plot}</figure>"
            for caption, measure, plot in (
                ("ROC", "auc", plots.roc(ranking, figures)),
                ("Precision and recall", "pr_auc", plots.precision_recall(ranking, figures)),
                ("Calibration", "calibration", plots.calibration(ranking)),
            )
        )
    return (
        f'<section class="card" id="c{place}"><h2><bdi>{escape(name)}</bdi> '
        f"<small>{figures.positives:,} positives in {figures.rows:,} rows</small></h2>"
        f'<div class="panels">{panels}<figure><figcaption>Strongest weights</figcaption>'
        f"{_bars(weights)}</figure></div></section>"
    )


def _bars(weights: Sequence[tuple[str, float]]) -> str:
    if not weights:
        return '<p class="none">Every weight is zero.</p>'
    items = "".join(
        f'<li><span title="{escape(term)}">{escape(term)}</span>'
        f'<i class="{"up" if weight > 0 else "down"}" '
        f'style="width:{abs(weight / weights[0][1]):.0%}"></i><b>{weight:+.3f}</b></li>'
        for term, weight in weights
    )
    return f"<ol>{items}</ol>"
