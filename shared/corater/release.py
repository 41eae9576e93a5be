"""The name of this release of corater.

A stored model runs on the installed code, so a score depends on both. Every outcome records the
release, and any change that can alter a score must increment `RELEASE`.
"""

RELEASE = "0.3.0.dev1"
