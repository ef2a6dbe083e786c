"""The pages of the lists and the policy."""

from starlette.routing import Route

from riskline.console.guard import Guard
from riskline.models.registry import Registry
from riskline.review.desk import ReviewDesk


def routes(guard: Guard, desk: ReviewDesk, registry: Registry) -> list[Route]:
    return []
