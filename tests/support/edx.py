"""Open edX's real XQueue API, from `edx-submissions`, on Django and SQLite.

The server adds one route, `/test/ACTION`, through which a test submits and inspects answers.
Django's models can be imported only after it is configured, so its imports are lazy.
"""

import json
import os
import sys
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace
lazy from wsgiref.simple_server import make_server

import httpx
lazy from django.conf import settings
lazy from django.contrib.auth.models import Group, User
lazy from django.contrib.sessions.models import Session
lazy from django.core.files.base import ContentFile
lazy from django.core.management import call_command
lazy from django.core.wsgi import get_wsgi_application
lazy from django.db import connection
lazy from django.db.models import F
lazy from django.http import JsonResponse
lazy from django.urls import include, path
lazy from django.views.decorators.csrf import csrf_exempt
lazy from submissions.api import create_external_grader_detail
lazy from submissions.models import ExternalGraderDetail, Score

from tests.support.servers import Server

USER = "grader"
OUTSIDER = "outsider"
"""A user who is not in the group that may use the queue."""
PASSWORD = "a-password-for-the-tests"
QUEUE = "essays"

urlpatterns = []


class EdxServer(Server):
    startup_errors = httpx.TransportError

    def __init__(self):
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        self.popen_options = {"env": os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}}
        self._http = httpx.Client(base_url=self.url, trust_env=False, verify=False, timeout=60)

    def build_command(self):
        return [sys.executable, "-c", f"from {__name__} import run_server; run_server({self.port})"]

    def is_ready(self):
        return self._http.get("/xqueue/login/").is_success

    def run_action(self, action, **arguments):
        """Call the function of `_ACTIONS` named `action` in the server, and return its result."""
        return self._http.post(f"/test/{action}", content=json.dumps(arguments)).json()["result"]


def _submit_answer(answer, grader="p", points=6, upload=None):
    item = {"student_id": "ann", "course_id": "c", "item_id": "i", "item_type": "problem"}
    files = {"essay.txt": SimpleNamespace(file=ContentFile(upload, "essay.txt"))} if upload else {}
    detail = create_external_grader_detail(item, answer, QUEUE, "k", grader, points, files=files)
    return detail.submission_id


def _get_submission_state(id):
    detail = ExternalGraderDetail.objects.get(submission_id=id)
    points = list(Score.objects.filter(submission_id=id).values_list("points_earned", flat=True))
    return {
        "status": detail.status,
        "points": points,
        "reply": json.loads(detail.grader_reply or "0"),
    }


def _advance_time(minutes):
    """Backdate every submission's last change of status by `minutes`."""
    ExternalGraderDetail.objects.update(status_time=F("status_time") - timedelta(minutes=minutes))


def _execute_sql(sql):
    connection.cursor().execute(sql)


def _delete_sessions():
    Session.objects.all().delete()


def _delete_submissions():
    ExternalGraderDetail.objects.all().delete()


_ACTIONS = frozendict(
    submit=_submit_answer,
    state=_get_submission_state,
    pass_minutes=_advance_time,
    execute=_execute_sql,
    end_sessions=_delete_sessions,
    clear=_delete_submissions,
)


def _handle_action(request, action):
    return JsonResponse({"result": _ACTIONS[action](**json.loads(request.body))})


def run_server(port):
    contrib_apps = [f"django.contrib.{name}" for name in ("auth", "contenttypes", "sessions")]
    settings.configure(
        SECRET_KEY="for the tests",
        ALLOWED_HOSTS=["127.0.0.1"],
        ROOT_URLCONF=__name__,
        INSTALLED_APPS=[*contrib_apps, "submissions"],
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
        ],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],  # the fastest
    )
    application = get_wsgi_application()
    call_command("migrate", verbosity=0)

    grader = User.objects.create_user(USER, password=PASSWORD)
    grader.groups.add(Group.objects.create(name="xqueue"))
    User.objects.create_user(OUTSIDER, password=PASSWORD)
    urlpatterns.append(path("xqueue/", include("submissions.urls")))
    urlpatterns.append(path("test/<action>", csrf_exempt(_handle_action)))
    make_server("127.0.0.1", port, application).serve_forever()
