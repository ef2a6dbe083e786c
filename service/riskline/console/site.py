"""The console's routes."""

from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles

from riskline.console import governance, sign_in
from riskline.console.forms import Forms
from riskline.console.guard import Guard
from riskline.console.pages import Pages
from riskline.console.queue_pages import QueuePages
from riskline.console.visitors import Door
from riskline.models.registry import Registry
from riskline.review.desk import ReviewDesk


def routes(door: Door, desk: ReviewDesk, registry: Registry) -> list[BaseRoute]:
    guard, pages, queue = (
        Guard(door, desk.database),
        Pages(desk),
        QueuePages(desk, [*registry.slots]),
    )
    shows, takes, forms = guard.shows, guard.takes, Forms(pages)
    # A form goes to the address of its page, so that a refusal can lead back there.
    return [
        shows("/", queue.queue),
        takes("/next", forms.next_case),
        shows("/overview", queue.overview),
        shows("/search", pages.search),
        shows("/cases.csv", queue.queue_csv),
        shows("/cases/{case_id}", pages.case),
        takes("/cases/{case_id}", forms.change),
        shows("/cases/{case_id}/evidence.json", pages.case_export),
        shows("/decisions/{decision_id}", pages.decision),
        takes("/decisions/{decision_id}", forms.open_case),
        shows("/subject", pages.subject),
        takes("/subject", forms.resolve_together),
        shows("/subject/evidence.json", pages.subject_export),
        shows("/subject/report", pages.subject_report),
        takes("/subject/report", pages.subject_report),
        *governance.routes(guard, desk, registry),
        *sign_in.routes(guard),
        Mount("/static", StaticFiles(packages=[("riskline.console", "static")])),
    ]
