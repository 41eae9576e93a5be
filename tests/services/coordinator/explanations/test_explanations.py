"""Explanations, feedback and the essay page show the final score, not only the machine score."""

import pytest

import corater
from tests.support.browsers import PageClient
from tests.support.service import serve_in_process
from tests.support.texts import STRONG


@pytest.fixture(scope="module")
def summed_scale_model(sample_essays):
    essays = sample_essays[:48]
    texts, scores = [essay.text for essay in essays], [2 * essay.score for essay in essays]
    scale = corater.Scale(min=2, max=12, readers_summed=2)
    return corater.train(texts, scores, prompt="p", scale=scale, method="lsa")


def test_a_held_essay_shows_its_raters_corrected_score(tmp_path, summed_scale_model):
    with serve_in_process(tmp_path, summed_scale_model.file) as api:
        held_outcome = api.submit("e7", f"{STRONG}\n\n{STRONG}\n\n{STRONG}").json()
        assert held_outcome["status"] == "needs_review"
        assert api.request_json("GET", "/v1/essays/e7/feedback")["final_score"] is None
        assert "Held for a person" in PageClient(api).get_page("/essay", id="e7").text

        for score in (2, 1):
            api.request_json("POST", "/v1/essays/e7/reads", json={"rater": "ann", "score": score})
        outcome = api.request_json("GET", "/v1/essays/e7/explanation")["outcome"]
        assert (outcome["id"], outcome["final_score"]) == ("e7", 2)
        assert outcome["machine_score"] == held_outcome["machine_score"] != 2
        feedback = api.request_json("GET", "/v1/essays/e7/feedback")
        assert (feedback["id"], feedback["final_score"]) == ("e7", 2)
        html_response = api.get("/v1/essays/e7/feedback?format=html")
        assert "<strong>2</strong>" in html_response.text
        assert html_response.headers["content-security-policy"].startswith("default-src 'none'")

        admin_text = PageClient(api).get_page("/essay", id="e7").text
        assert "Held for a person" not in admin_text
        assert (
            "ann gave 1 in review. Before it was corrected, the mark was 2. Doubled, 1 is 2."
            in admin_text
        )
        assert "Earlier, readers had made the result 4." in admin_text
        submitter_text = (
            PageClient(api.create_role_client("submit")).get_page("/essay", id="e7").text
        )
        assert "each mark is doubled" in submitter_text and "ann gave" not in submitter_text

        api.request_json("DELETE", "/v1/essays/e7")
        assert api.get("/v1/essays/e7/feedback").status_code == 409
