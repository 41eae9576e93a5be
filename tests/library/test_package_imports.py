"""Lazy loading of the `corater` package's public names."""

import subprocess
import sys

import corater


def test_importing_the_package_imports_no_submodule_and_no_library():
    program = "import sys, corater; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not [name for name in modules if name.startswith(("corater.", "numpy", "pydantic"))]


def test_every_public_name_resolves():
    assert [getattr(corater, name).__name__ for name in corater.__all__] == corater.__all__
