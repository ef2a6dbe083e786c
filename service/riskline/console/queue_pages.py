"""The queue and the overview. These run off the event loop."""

from starlette.responses import Response, StreamingResponse

from riskline.console import queue_view
from riskline.console.pages import as_download, case_just_left
from riskline.console.rendering import render
from riskline.console.visitors import Visitor
from riskline.domain.cases import Case, CaseFilter, CaseState
from riskline.review import case_account, overview
from riskline.review.desk import ReviewDesk
from riskline.store.cases.queue import Bookmark

_PAGE_ROWS = 50
_MOST_COUNTED = 10_000
_TREND_DAYS = 14


class QueuePages:
    def __init__(self, desk: ReviewDesk, models: list[str]) -> None:
        self.desk, self._database, self._models = desk, desk.database, models

    def queue(self, visitor: Visitor) -> Response:
        query = visitor.request.query_params
        view, after = queue_view.read_view(query), queue_view.read_position(query.get("after", ""))
        cases = self.desk.queue(view.wanted, after, _PAGE_ROWS + 1)
        with self._database.read() as connection:
            leading = case_account.leading(connection, cases)
        return render(
            visitor,
            "queue.html",
            leading=leading,
            view=view,
            cases=cases[:_PAGE_ROWS],
            previous_page=self._previous_page(view, after, cases) if after else "",
            next_page=_page_after(view, cases) if len(cases) > _PAGE_ROWS else "",
            models=self._models,
            matches=self._count(view.wanted),
            waiting=self._count(CaseFilter()),
            awaiting=self._count(CaseFilter((CaseState.AWAITING_APPROVAL,))),
            reopening=self._count(CaseFilter((CaseState.RESOLVED,), reopening=True)),
            four_eyes=self.desk.settings.four_eyes,
            previous=case_just_left(self.desk, visitor),
            none_free="none_free" in query,
        )

    def queue_csv(self, visitor: Visitor) -> Response:
        wanted = queue_view.read_view(visitor.request.query_params).wanted
        rows = queue_view.as_csv(self.desk, wanted)
        return StreamingResponse(rows, media_type="text/csv", headers=as_download("cases.csv"))

    def overview(self, visitor: Visitor) -> Response:
        return render(
            visitor,
            "overview.html",
            models=overview.by_model(self._database, self._models),
            people=overview.by_person(self._database),
            days=overview.recent_days(self._database, _TREND_DAYS),
            window_days=overview.WINDOW_DAYS,
            audit_share=self.desk.settings.audit_share,
        )

    def _previous_page(self, view: queue_view.QueueView, after: Bookmark, shown: list[Case]) -> str:
        start = (shown[0].priority, shown[0].id) if shown else after
        earlier = self.desk.queue(view.wanted._replace(backwards=True), start, _PAGE_ROWS + 1)
        is_first = len(earlier) <= _PAGE_ROWS
        return view.link("/", after="" if is_first else queue_view.position_of(earlier[-1]))

    def _count(self, wanted: CaseFilter) -> str:
        count = self.desk.count(wanted, _MOST_COUNTED)
        return f"{count:,}{'+' * (count == _MOST_COUNTED)}"


def _page_after(view: queue_view.QueueView, cases: list[Case]) -> str:
    return view.link("/", after=queue_view.position_of(cases[_PAGE_ROWS - 1]))
