"""Rendering, with what the templates of the lists and the policy share."""

from typing import Any

from starlette.responses import Response

from riskline.console.governance import comparing
from riskline.console.rendering import render
from riskline.console.visitors import Visitor
from riskline.domain.errors import RisklineError


def show(
    visitor: Visitor, template: str, problem: RisklineError | None = None, **values: Any
) -> Response:
    return render(
        visitor,
        f"governance/{template}",
        problem,
        visible=comparing.visible,
        lines=comparing.lines,
        query=visitor.request.query_params,
        answered=visitor.request.method == "POST",
        **values,
    )
