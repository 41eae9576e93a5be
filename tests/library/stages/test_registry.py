"""The registry of stages, and the modules that it imports."""

import subprocess
import sys

import pytest

from corater.schema.record import Record
from corater.schema.stage import Stage
from corater.stages.registry import CORE_STAGES, STAGES


def list_imported_modules(code):
    program = f"import sys\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


def test_every_stage_is_registered_in_pipeline_order():
    assert list(STAGES) == list(Stage)
    assert CORE_STAGES == ("parse", "discourse", "content", "concept", "regression")


@pytest.mark.parametrize("stage", Stage)
def test_an_entry_refers_to_the_package_of_its_own_stage(stage):
    model_class, run_stage = STAGES[stage].import_code()
    assert issubclass(model_class, Record)
    assert model_class.__module__.startswith(f"corater.stages.{stage}")
    assert run_stage.__module__.startswith(f"corater.stages.{stage}")


def test_importing_the_registry_imports_no_stage_and_no_library():
    modules = list_imported_modules("import corater.stages.registry")
    assert not modules & {"numpy", "pydantic", *(f"corater.stages.{stage}" for stage in Stage)}


@pytest.mark.parametrize("stage", ["parse", "discourse"])
def test_import_stages_imports_only_what_the_stage_needs(stage):
    modules = list_imported_modules(
        f"from corater.stages.registry import import_stages\nimport_stages([{stage!r}])"
    )
    assert f"corater.stages.{stage}" in modules
    assert "corater.stages.regression" not in modules
    assert "spacy" not in modules
