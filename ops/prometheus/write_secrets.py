"""Writes Prometheus's login and its key to the coordinator, from the environment, into a directory.

Prometheus reads both files afresh for each request, so a new secret needs no restart.
"""

import os
import sys
from pathlib import Path

import bcrypt

directory = Path(sys.argv[1])
hashed = bcrypt.hashpw(os.environ["PROMETHEUS_PASSWORD"].encode(), bcrypt.gensalt(10)).decode()
(directory / "web.yml").write_text(f"basic_auth_users:\n  admin: {hashed}\n")
(directory / "monitor_key").write_text(os.environ["CORATER_MONITOR_KEY"])
