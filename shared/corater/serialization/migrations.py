"""Upgrades an older model's JSON as it loads. The file, and so its version, never changes.

A migration supplies the values that its format did not store. It uses none of the current defaults,
which may change: the settings of format 1 are in `format_1.json`.
"""

import json
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import numpy as np

type Document = dict[str, Any]
type DocumentReader = Callable[[str], Document]
"""Reads the manifest or a part by name, as stored."""

RENAMED_FEATURES = frozendict(
    {
        "aimless_words": "unrelated_words",
        "disjointedness": "incoherence",
        "ending_seam": "ending_change_point",
        "opening_seam": "opening_change_point",
        "rambling": "babble_score",
        "strangeness": "outlier_distance",
        "stray_words": "unrelated_topical_words",
        "straying": "off_topic_score",
    }
)
"""Maps feature names in format 1 to the current names."""


def upgrade(
    name: str, document: Document, stored_format: int, read_document: DocumentReader
) -> Document:
    """Convert one of a model's JSON documents to the current format.

    Args:
        name: "manifest", or the name of a part.
        document: The document as stored.
        stored_format: The format of the file.
        read_document: Reads the file's other documents, which a migration may need.
    """
    for migrations in _MIGRATIONS[stored_format - 1 :]:
        if name in migrations:
            document = migrations[name](document, read_document)
    return document


def _load_format_1_settings() -> Any:
    return json.loads((files(__package__) / "format_1.json").read_bytes())


def _rename_keys(node: Document, **new_names: str) -> Document:
    return {new_names.get(name, name): value for name, value in node.items()}


def _upgrade_manifest_to_2(document: Document, read_document: DocumentReader) -> Document:
    return document | {
        "format": 2,
        "release": "0.1.0",
        "stages": _load_format_1_settings()["stages"],
        "has_passages": False,
    }


def _upgrade_parse_to_2(document: Document, read_document: DocumentReader) -> Document:
    return document | {"subject": _derive_topic_vocabulary(read_document("content"))}


def _derive_topic_vocabulary(content: Document) -> Document:
    """Derive the topic vocabulary, which format 1 lacks, from the content stage's document.

    The vocabulary is the lemmas that at least 1.5% of the training essays (and three essays) use,
    at seven or more times their rate in general English. Of the prompts' words, only hashed stems
    can be recovered.
    """
    lemmas, keyness = content["spaces"]["vocabulary"]["keys"], content["norms"]["topic"]
    vector_space = content["spaces"]["training"]
    essay_fractions = np.exp(-vector_space["idf"].astype(float))
    is_keyword = np.isin(lemmas, keyness["keys"][keyness["values"] >= 2])  # a log ratio: e**2 > 7
    mask = is_keyword & (essay_fractions >= max(0.015, 2.5 / len(vector_space["ranks"])))
    fractions = essay_fractions[mask].round(3)
    texts = ("question", "passage", "answer")
    return {
        "shares": dict(zip(lemmas[mask].tolist(), fractions.tolist(), strict=True)),
        "given_stems": {
            prompt: sorted({stem for text in texts for stem in reference[text]["keys"].tolist()})
            for prompt, reference in dict(content["references"]).items()
        },
    }


def _upgrade_content_to_2(document: Document, read_document: DocumentReader) -> Document:
    norms = _rename_keys(
        document["norms"],
        subject="core_words",
        frame_words="function_words",
        order="class_pmi",
        memory="four_grams",
        layout="positions",
        stock="shared_ngrams",
    )
    norms["four_grams"] = _rename_keys(norms["four_grams"], triples="contexts", runs="ngrams")
    norms["positions"] = _rename_keys(norms["positions"], pairs="bigrams", leanings="log_ratios")
    screening = {
        "parameters": _load_format_1_settings()["screening"],
        "english": document["english"],
        "references": {
            prompt: _rename_keys(reference, runs="ngrams")
            for prompt, reference in dict(document["references"]).items()
        },
        "norms": norms,
        "thresholds": _rename_keys(
            document["leniency"], digression="discount", aside="sentence", seams="change_points"
        ),
        "padding_thresholds": _load_format_1_settings()["padding_thresholds"],
    }
    return {"screening": screening, "spaces": document["spaces"], "ngrams": document["ngrams"]}


def _upgrade_regression_to_2(document: Document, read_document: DocumentReader) -> Document:
    settings = _load_format_1_settings()
    learner = document["learner"]
    if learner["kind"] == "kernel":
        learner = _rename_keys(learner, stretches="weights")
        learner["linear_weight"] = settings["regression"]["kernel"]["linear_weight"]
    return {
        "variables": document["variables"],
        "calibration": {name: document[name] for name in ("holistic", "traits", "confidence")},
        "parameters": settings["regression"],
        "learner": learner,
        "rules": _derive_rules(document, read_document("manifest")),
        "indicators": settings["indicators"],
    }


def _derive_rules(regression: Document, manifest: Document) -> Document:
    """Build the advisory rules from the stored thresholds, and add the rules format 1 lacks.

    The added rules limit false positives. A threshold that training would learn is estimated
    from the baseline where possible, and otherwise has a value that is typical of new models.
    """
    settings, baseline = _load_format_1_settings(), manifest["baseline"]
    thresholds = _rename_keys(regression["limits"], **RENAMED_FEATURES)
    if regression["least_confidence"]:
        thresholds["p_exact"] = regression["least_confidence"]
    median_word_count = float(np.median(baseline["indicators"]["words"]))
    thresholds["fewest_words"] = min(
        thresholds["fewest_words"], median_word_count * settings["brief_share"]
    )
    for name in ("ending_change_point", "opening_change_point"):
        thresholds[f"{name}_if_lowered"] = thresholds[name] - settings["if_lowered_margin"]
    # The margins relax the stored thresholds. That offsets the essays that are now held for review,
    # where format 1 silently lowered their scores.
    margins = settings["limit_margins"]
    rules = {
        name: settings["rules"][name] | {"limit": threshold + margins.get(name, 0)}
        for name, threshold in thresholds.items()
    }
    rules |= settings["added_rules"]

    weak_score = float(np.quantile(baseline["unrounded"], settings["weak_share"]))
    for rule in rules.values():
        rule["sets_aside"] = rule["advisory"] in settings["advisories_that_set_aside"]
        if rule["advisory"] == "unusual":
            rule["only_above"] = {"unrounded_score": weak_score}
    rules["task_words"]["only_above"] = {"machine_score": manifest["scale"]["min"]}
    no_topical_words_fraction = np.mean(np.equal(baseline["indicators"]["keyness"], 0))
    if no_topical_words_fraction > settings["most_without_task_words"]:
        del rules["task_words"]
    return dict(rules)


def _upgrade_manifest_to_3(document: Document, read_document: DocumentReader) -> Document:
    return document | {"format": 3}


def _upgrade_content_to_3(document: Document, read_document: DocumentReader) -> Document:
    """Drop the model's copy of the dictionary, which the release's lexicon replaces."""
    screening = document["screening"]
    english = {name: value for name, value in screening["english"].items() if name != "frequencies"}
    return document | {"screening": screening | {"english": english}}


_MIGRATIONS: list[dict[str, Callable[[Document, DocumentReader], Document]]] = [
    {
        "manifest": _upgrade_manifest_to_2,
        "parse": _upgrade_parse_to_2,
        "content": _upgrade_content_to_2,
        "regression": _upgrade_regression_to_2,
    },
    {"manifest": _upgrade_manifest_to_3, "content": _upgrade_content_to_3},
]
"""Entry n upgrades format n + 1 to the next, keyed by the name of the document that changes."""
