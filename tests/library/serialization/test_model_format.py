"""A model lists its stages, rules and parameters, so additions to the code do not affect it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import corater
from benchmarks.fairness import disable_screening
from corater import ModelError, Prompt
from corater.evaluation.inspection import inspect_model
from corater.release import RELEASE
from corater.schema.stage import Stage
from corater.serialization.manifest import Manifest
from corater.serialization.model_file import ModelFile
from tests.golden import GOLDEN_DIRECTORY
from tests.golden.texts import SHORT_ANSWERS
from tests.support.texts import STRONG, WEAK

NEW_STAGE_SOURCE = """
from corater.schema.record import Record

class VolumeModel(Record):
    pass

def run(payloads, stage_model):
    return [
        payload.model_copy(update={"features": payload.features | {"shouting": 1.0}})
        for payload in payloads
    ]
"""
SOURCE_INSERTIONS = [
    ("schema/stage.py", '    REGRESSION = "regression"\n', '    VOLUME = "volume"\n'),
    ("stages/registry.py", "type StageFunction", "lazy from corater.stages import volume\n"),
    (
        "stages/registry.py",
        "        Stage.REGRESSION:",
        "        Stage.VOLUME: StageEntry(lambda: StageCode(volume.VolumeModel, volume.run)),\n",
    ),
    ("schema/outcome.py", '    BLANK = "blank"\n', '    SHOUTING = "shouting"\n'),
    ("advisories/reasons.py", "        Advisory.BLANK:", '        Advisory.SHOUTING: "Loud.",\n'),
]
"""Each is a file of the library, an anchor in it, and the line to insert before the anchor."""
SCORING_SCRIPT = """
import sys
import corater
from corater.advisories import thresholds
from corater.advisories.rules import Rule
from corater.schema.stage import Stage
from corater.serialization.model_file import ModelFile
from corater.stages import regression, volume

threshold_spec = thresholds.ThresholdSpec(corater.Advisory.SHOUTING, 0.01, 0)
thresholds.UPPER_THRESHOLDS |= {"shouting": threshold_spec}
text, *paths = sys.argv[1:]
models = [corater.load(path) for path in paths]
base_file = models[0].file
regression_model = base_file.load_part(Stage.REGRESSION, regression.RegressionModel)
rules = {"new": Rule(advisory="shouting", feature="shouting", threshold=0)}
stage_models = {
    "volume": volume.VolumeModel(),
    "regression": regression_model.model_copy(update={"rules": rules}),
}
stages = tuple(stage for stage in Stage if stage != "encoder")
manifest = base_file.manifest.model_copy(update={"stages": stages})
models.append(corater.Model(ModelFile.build(manifest, stage_models, base=base_file)))
for model in models:
    print(model.score([text], prompt=min(model.manifest.prompts))[0].model_dump_json())
"""
"""Prints the outcome from each stored model, then from a model that uses the new stage and rule."""


def collect_layers(explanation):
    return {annotation.layer for annotation in explanation.marks}


def test_adding_a_stage_and_a_rule_does_not_change_format_1_outcomes(tmp_path):
    library_directory = shutil.copytree(Path(corater.__file__).parent, tmp_path / "corater")
    (library_directory / "stages/volume.py").write_text(NEW_STAGE_SOURCE)
    for relative_path, anchor, new_line in SOURCE_INSERTIONS:
        source_path = library_directory / relative_path
        source = source_path.read_text()
        assert anchor in source
        source_path.write_text(source.replace(anchor, new_line + anchor))
    model_paths = sorted(GOLDEN_DIRECTORY.glob("format-1-*.corater"))
    stdout = subprocess.check_output(
        [sys.executable, "-c", SCORING_SCRIPT, STRONG, *model_paths],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
    )
    *format_1_outcomes, new_outcome = map(json.loads, stdout.splitlines())
    for model, outcome in zip(map(corater.load, model_paths), format_1_outcomes, strict=True):
        (expected,) = model.score([STRONG], prompt=min(model.manifest.prompts))
        assert outcome == expected.model_dump(mode="json")
    assert (new_outcome["advisories"], new_outcome["reason"]) == (["shouting"], "Loud.")


def test_a_model_records_the_training_release_and_an_outcome_the_scoring_release(sample_model):
    format_1_model = corater.load(GOLDEN_DIRECTORY / "format-1-ensemble.corater")
    assert (format_1_model.manifest.release, sample_model.manifest.release) == ("0.1.0", RELEASE)
    outcomes = format_1_model.score([STRONG, "", "a " * 60_000])
    assert {outcome.release for outcome in outcomes} == {RELEASE}


def test_scoring_uses_the_parameters_stored_in_the_model(sample_model):
    text = f"{STRONG}\n\n{STRONG}"
    screened_layers = collect_layers(sample_model.explain(text))
    unscreened_layers = collect_layers(disable_screening(sample_model).explain(text))
    assert screened_layers - unscreened_layers == {"uncredited"}


def test_a_model_may_omit_a_stage_whose_features_it_does_not_use():
    full_model = corater.load(GOLDEN_DIRECTORY / "format-1-classic.corater")
    stages = tuple(stage for stage in full_model.manifest.stages if stage != Stage.CONCEPT)
    manifest = full_model.manifest.model_copy(update={"stages": stages})
    reduced_model = corater.Model(ModelFile.build(manifest, {}, base=full_model.file))
    assert len(reduced_model.file.data) < len(full_model.file.data)
    full_explanation, reduced_explanation = full_model.explain(WEAK), reduced_model.explain(WEAK)
    assert reduced_explanation.outcome.unrounded_score == full_explanation.outcome.unrounded_score
    assert full_explanation.concepts and not reduced_explanation.concepts


@pytest.mark.parametrize("stages", [("content", "parse", "regression"), ("parse", "content"), ()])
def test_an_out_of_order_or_incomplete_stage_list_is_rejected(sample_model, stages):
    manifest = Manifest.model_construct(
        **vars(sample_model.manifest) | {"stages": tuple(map(Stage, stages))}
    )
    with pytest.raises(ModelError, match="stages must be in order"):
        ModelFile.build(manifest, {})


def test_adding_a_prompt_to_a_format_1_pooled_model_does_not_change_its_scores():
    pooled_model = corater.load(GOLDEN_DIRECTORY / "format-1-pooled.corater")
    new_prompt = Prompt(question="Why?", model_answer="Because it rains.")
    extended_model = pooled_model.with_prompts({"new": new_prompt})
    prompt, text = SHORT_ANSWERS[0]
    original_outcome, extended_outcome = (
        model.score([text], prompt=prompt)[0]
        for model in (pooled_model, corater.Model.from_bytes(extended_model.file.data))
    )
    assert original_outcome.unrounded_score == extended_outcome.unrounded_score is not None
    assert extended_model.manifest.release == "0.1.0"


@pytest.mark.parametrize("method", ["classic", "concept"])
def test_screening_and_rescaling_can_be_disabled(sample_essays, method):
    texts, scores = zip(*((essay.text, essay.score) for essay in sample_essays[:60]), strict=True)
    model = corater.train(texts, scores, method=method, screening=False, rescaling=False)
    explanation = model.explain(f"{STRONG}\n\n{STRONG}")
    assert "uncredited" not in collect_layers(explanation)
    assert "repetition" in explanation.outcome.advisories
    inspection = inspect_model(model)
    assert (inspection.screening, inspection.rescaling) == (False, False)
    # Least squares passes through the means, so an average essay gets the mean human score.
    assert explanation.typical_score == pytest.approx(sum(scores) / len(scores), abs=1e-3)
