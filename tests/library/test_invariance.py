"""Names, boilerplate, spelling variants and HTML do not affect an outcome, in any model format."""

import pytest

import corater
from tests.golden import GOLDEN_DIRECTORY
from tests.support.texts import OFF_TOPIC, STRONG

ESSAY_TEMPLATE = STRONG + " My friend {0} has no yard. {0} told me that a garden would help."
BOILERPLATE_TEMPLATE = (
    "{0}\nMs. Idowu\n3 May 2021\n\nPlant the Lot\n\n1. "
    + ESSAY_TEMPLATE
    + "\n\nSincerely,\n{0}\n\nReferences\nDunn, A. (2019). Living soil. Town Press."
)


@pytest.fixture(params=["new", "format 1"])
def model(request, sample_model):
    if request.param == "new":
        return sample_model
    return corater.load(GOLDEN_DIRECTORY / "format-1-traits.corater")


def test_names_boilerplate_spelling_variants_and_html_do_not_change_the_outcome(model):
    reference_text = ESSAY_TEMPLATE.format("Emily")
    names = ("Nguyen", "Hope", "Daniel Park", "Mar\u00eda de Le\u00f3n")
    html = "".join(f"<p>{paragraph}</p>" for paragraph in reference_text.split("\n\n"))
    image = f'<img src="data:image/png;base64,{"A" * 500_000}">'
    texts = [
        reference_text,
        *map(ESSAY_TEMPLATE.format, names),
        BOILERPLATE_TEMPLATE.format("Oluwaseun Adeyemi"),
        reference_text.replace("neighbourhood", "neighborhood"),
        f"{html}<s>{OFF_TOPIC}</s>{image}",
    ]
    reference_outcome, *outcomes = model.score(texts, ids=["x"] * len(texts))
    assert reference_outcome.machine_score is not None
    assert outcomes == [reference_outcome] * len(outcomes)


def test_padding_under_a_references_heading_is_held(model):
    (outcome,) = model.score([f"{STRONG}\n\nReferences\n\n{OFF_TOPIC}"])
    assert outcome.final_score is None


def test_an_explanation_shows_the_original_text_and_annotates_the_boilerplate(model):
    text = BOILERPLATE_TEMPLATE.format("Ana de la Cruz").replace("no yard", "no yardd")
    explanation = model.explain(text)

    def list_annotated_texts(layer):
        return [
            explanation.text[annotation.start : annotation.end]
            for annotation in explanation.marks
            if annotation.layer == layer
        ]

    assert "the neighbourhood needs" in explanation.text
    assert "My friend Ana de la Cruz has" in explanation.text
    assert "yardd" in list_annotated_texts("error")
    header, footer = list_annotated_texts("unscored")
    assert header == "Ana de la Cruz\n\nMs. Idowu\n\n3 May 2021\n\nPlant the Lot\n\n1."
    assert footer.startswith("Sincerely,") and footer.endswith("Town Press.")
