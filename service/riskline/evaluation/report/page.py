"""The evidence as one HTML file that needs nothing else."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from riskline.evaluation.report import charts, holds
from riskline.evaluation.report.canvas import data_url
from riskline.evaluation.report.findings import Findings
from riskline.training.measures import BY_SOURCE, FIGURES, written


def render(findings: Findings) -> str:
    document, judged = findings
    drawn = {
        "budgets": charts.budgets(document["methods"]),
        "risk": charts.risk_and_calibration(document["methods"], judged["served"]),
        "detection": charts.detection(judged),
        "thresholds": charts.by_threshold(judged),
        "eps": charts.eps_sweep(document["eps_sweep"]),
    }
    if document["holds"]:
        drawn["holds"] = charts.holds(document["holds"])
    if document["time_steps"]:
        drawn["time"] = charts.time_steps(document["time_steps"])
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html.jinja").render(
        document,
        charts={name: data_url(figure) for name, figure in drawn.items()},
        titles={name: title for name, (title, _) in FIGURES.items()},
        source_figures=BY_SOURCE,
        written=written,
        holds_sentence=holds.sentence,
    )
