"""The FastAPI application's wiring: its routers, middleware and exception handlers."""

from functools import partial
from typing import Any, override

from fastapi import FastAPI

from corater.release import RELEASE
from corater_services.coordinator.admin import routes as admin_routes
from corater_services.coordinator.container import Coordinator
from corater_services.coordinator.dashboard import pages as dashboard_pages
from corater_services.coordinator.erasure import routes as erasure_routes
from corater_services.coordinator.essays import routes as essay_routes
from corater_services.coordinator.explanations import routes as explanation_routes
from corater_services.coordinator.models import routes as model_routes
from corater_services.coordinator.monitoring import pages as monitoring_pages
from corater_services.coordinator.monitoring import rater_pages, rater_routes
from corater_services.coordinator.monitoring import routes as monitoring_routes
from corater_services.coordinator.prompts import pages as prompt_pages
from corater_services.coordinator.prompts import routes as prompt_routes
from corater_services.coordinator.ratings import pages as rating_pages
from corater_services.coordinator.ratings import routes as rating_routes
from corater_services.coordinator.referrals import pages as referral_pages
from corater_services.coordinator.referrals import routes as referral_routes
from corater_services.coordinator.sittings import pages as sitting_pages
from corater_services.coordinator.sittings import routes as sitting_routes
from corater_services.coordinator.status import routes as status_routes
from corater_services.coordinator.submission import routes as submission_routes
from corater_services.coordinator.web import assets, concurrency_limits, sign_in
from corater_services.coordinator.web.errors import EXCEPTION_HANDLERS
from corater_services.coordinator.web.middleware import AuthMiddleware
from corater_services.coordinator.web.paths import HEALTH_PATHS
from corater_services.coordinator.webhooks import routes as webhook_routes
from corater_services.schemas.errors import ErrorResponse

# Routes are matched in order. The most requested come first. A route that ends in an essay id or a
# prompt also matches every longer path, so such routes come last.
API_ROUTERS = (
    submission_routes.router,
    webhook_routes.router,
    rating_routes.router,
    rating_routes.appeal_router,
    referral_routes.router,
    monitoring_routes.router,
    rater_routes.router,
    sitting_routes.router,
    status_routes.router,
    admin_routes.router,
    model_routes.router,
    explanation_routes.router,
    submission_routes.rescore_router,
    essay_routes.router,
    erasure_routes.router,
    prompt_routes.router,
)
PAGE_ROUTERS = (
    assets.router,
    sign_in.router,
    dashboard_pages.router,
    monitoring_pages.router,
    rater_pages.router,
    rating_pages.router,
    prompt_pages.router,
    sitting_pages.router,
    referral_pages.router,
)


class _CoordinatorApp(FastAPI):
    @override
    def openapi(self) -> dict[str, Any]:
        """Return the OpenAPI document, with the bearer scheme that `AuthMiddleware` enforces."""
        document = super().openapi()
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}]
        for path in HEALTH_PATHS:
            document["paths"][path]["get"]["security"] = []
        return document


def create_app(coordinator: Coordinator) -> FastAPI:
    """Build the application that serves the API and the pages from `coordinator`'s services."""
    app = _CoordinatorApp(
        title="corater",
        version=RELEASE,
        docs=None,  # the documentation pages load scripts from a CDN
        redirect_slashes=False,
        # OpenTelemetry's logs and spans would carry exceptions' messages, which may quote an essay.
        telemetry={"logs": False, "tracing": False, "metrics": False, "auto_configure": False},
        responses={
            "4XX": {"model": ErrorResponse, "description": "Refused"},
            503: {"model": ErrorResponse, "description": "Try again after Retry-After"},
        },
        exception_handlers=dict(EXCEPTION_HANDLERS),
    )
    app.state.services = coordinator.services
    app.state.semaphores = concurrency_limits.create_semaphores()
    app.add_middleware(
        AuthMiddleware,
        leadership=coordinator.leadership,
        keys=coordinator.keys,
        require_backlog_capacity=partial(
            submission_routes.require_backlog_capacity, coordinator.submissions
        ),
    )
    for router in (*API_ROUTERS, *PAGE_ROUTERS):
        app.include_router(router)
    return app
