"""API calls that give a sitting its candidates and its form."""

FORCED_CLOSE = {"force": True, "reason": "Results are due."}


def submit_candidates(api, essays_by_candidate, sitting="s", groups=None):
    """Submit each candidate's (prompt, text) pairs, and wait for the verdicts.

    An integer stands for a text with that toy score. Ids are "SITTING-CANDIDATE-INDEX", and
    `groups` maps a candidate to their groups.
    """
    essays = [
        {
            "id": f"{sitting}-{candidate}-{index}",
            "prompt": prompt,
            "text": "word " * text if isinstance(text, int) else text,
            "sitting": sitting,
            "candidate": candidate,
            "groups": (groups or {}).get(candidate, {}),
        }
        for candidate, pairs in essays_by_candidate.items()
        for index, (prompt, text) in enumerate(pairs)
    ]
    response = api.request_json("POST", "/v1/batches", json={"essays": essays})
    assert response["accepted"] == len(essays)
    api.wait_until_drained()


def set_form(api, sitting="s", **form):
    return api.request_json("PUT", f"/v1/sittings/{sitting}/form", json=form)


def get_candidates(api, **query):
    """Return the results of every page of the sitting "s", by candidate."""
    results, cursor = [], 0
    while cursor is not None:
        page = api.request_json(
            "GET", "/v1/sittings/s/candidates", params=query | {"after": cursor}
        )
        results += page["results"]
        cursor = page["next"]
    results_by_candidate = {result["candidate"]: result for result in results}
    assert len(results_by_candidate) == len(results)
    return results_by_candidate
