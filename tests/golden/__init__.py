"""Stored models, and the results that they gave when they were stored.

Add to them; never regenerate one. `python -m tests.golden NAME KIND` stores a new model. The
results of NAME.corater are in NAME.json, and those of texts added later in NAME.more.json.
All the texts are model-written and model-labelled.
"""

import json
from pathlib import Path

from corater.schema.payload import build_payloads
from corater.stages import regression

GOLDEN_DIRECTORY = Path(__file__).parent
EXPECTATION_PATHS = sorted(GOLDEN_DIRECTORY.glob("format-*.json"))


def get_model_path(expectations_path):
    return GOLDEN_DIRECTORY / f"{expectations_path.name.partition('.')[0]}.corater"


def compute_results(model, texts, prompts=None):
    """Score `texts` with `model`, and return each one's verdict and named features."""
    payloads = model.run(build_payloads(texts, None, prompts or model.resolve_prompt(None)))
    features = regression.compute_features(payloads)
    return [
        {
            "verdict": payload.verdict.model_dump(mode="json", exclude={"reason", "release"}),
            "features": {name: round(float(values[index]), 5) for name, values in features.items()},
        }
        for index, payload in enumerate(payloads)
    ]


def write_expectations(path, model, texts, prompts=None):
    header = {"version": model.version, "texts": texts, "prompts": prompts}
    with path.open("x") as file:
        print(json.dumps(header | {"results": compute_results(model, texts, prompts)}), file=file)
