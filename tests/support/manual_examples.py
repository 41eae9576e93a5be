"""Runs the examples of a page of the manual, as a user who copies them would.

Blocks marked `sh` and `python` run in order, in one shell that stops at the first failure. A
`corater up`, `serve` or `demo --serve`, which a user would leave running in another terminal, is
put in the background on a free port, and stopped at the end.
"""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support.servers import find_free_port

ROOT = Path(__file__).parents[2]

_CODE_BLOCK = re.compile(r"^```(sh|bash|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_SERVER_COMMAND = re.compile(
    r"^(corater (?:up|serve|demo --serve)(?:.*\\\n)*[^#&\n]*).*$", re.MULTILINE
)
_BACKGROUND_TEMPLATE = r"""\1 --port {port} &
for _ in $(seq 600); do
  kill -0 $!; curl -sf -o /dev/null http://127.0.0.1:{port}/readyz && break; sleep 0.2
done"""
_SCRIPT_PREAMBLE = """set -euo pipefail
trap 'code=$?; kill $(jobs -p) 2>/dev/null || true; wait; exit $code' EXIT
trap 'echo "Failed: $BASH_COMMAND" >&2' ERR
"""


def build_environment(**variables):
    """Return an environment with `variables`, in which `corater` and `python` are under test."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return {**os.environ, "PATH": path, "no_proxy": "127.0.0.1", **variables}


def run_examples(
    page, working_directory, *, skip=(), replace=None, variables=None, timeout_seconds=600
):
    """Run the examples of a page, assert that they succeed, and return their standard output.

    Args:
        page: The path of the Markdown file, relative to the repository's root.
        working_directory: Where the shell runs.
        skip: A block that contains any of these strings is not run.
        replace: Strings to replace in the examples, mapped to their replacements.
        variables: Additional environment variables.
        timeout_seconds: The time limit for the whole page.
    """
    port, steps = find_free_port(), []
    for language, code in _CODE_BLOCK.findall((ROOT / page).read_text()):
        if any(text in code for text in skip):
            continue
        if language == "python":
            steps.append(f"python - <<'END_OF_PYTHON'\n{code}END_OF_PYTHON")
        else:
            steps.append(_SERVER_COMMAND.sub(_BACKGROUND_TEMPLATE.format(port=port), code))
    assert steps, f"{page} has no example to run"
    script = "\n".join(steps)
    for old, new in {":8000": f":{port}", **(replace or {})}.items():
        script = script.replace(old, new)

    variables = {"CORATER_URL": f"http://127.0.0.1:{port}", **(variables or {})}
    with subprocess.Popen(
        ["bash", "-c", _SCRIPT_PREAMBLE + script],
        cwd=working_directory,
        env=build_environment(**variables),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            stdout, stderr = shell.communicate(timeout=timeout_seconds)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0, f"{page}:\n{stdout[-2000:]}\n{stderr[-4000:]}"
    return stdout
