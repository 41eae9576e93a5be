"""The pages that set a prompt up: its description, its policy, and its rated essays."""

from collections.abc import Iterator, Mapping
from itertools import count, takewhile
from typing import Annotated

from fastapi import Request, Response

from corater.schema.outcome import ConditionCode
from corater.schema.record import Record
from corater_services import exports
from corater_services.coordinator.auth import permissions
from corater_services.coordinator.prompts.service import PromptService
from corater_services.coordinator.ratings.service import RatingService
from corater_services.coordinator.web import downloads, forms
from corater_services.coordinator.web.concurrency_limits import ConcurrencyGroup, limit_concurrency
from corater_services.coordinator.web.dependencies import inject, require
from corater_services.coordinator.web.rendering import create_page_router, redirect, render_page
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.common import Name
from corater_services.schemas.errors import ConflictError
from corater_services.schemas.ratings import PromptDescription, RatedEssay, ScoringPolicy

type _PromptService = Annotated[PromptService, inject(PromptService)]
type _RatingService = Annotated[RatingService, inject(RatingService)]
type _PromptAdminKey = Annotated[ApiKey, require(permissions.can_manage_prompts)]

router = create_page_router()


class _PromptNameForm(Record):
    name: Name


@router.get("/prompt/setup")
def show_prompt_setup(
    request: Request, prompts: _PromptService, key: _PromptAdminKey, name: Name | None = None
) -> Response:
    """Show the forms for the prompt `name`, or with None, the form for a new prompt."""
    prompt, policy, description = None, None, PromptDescription()
    if name is not None:
        prompt, policy, description = prompts.get_setup(key, name)
    return render_page(
        request, "prompts/setup.html", prompt=prompt, policy=policy, description=description
    )


@router.post("/prompt/describe")
def describe_prompt(
    prompts: _PromptService, key: _PromptAdminKey, form: forms.SessionForm
) -> Response:
    """Store the form's description. The form for a new prompt may not replace an existing one."""
    name = _parse_prompt_name(form)
    key.require_prompt_access(name)
    if "new" in form and prompts.has_prompt(name):
        raise ConflictError(f"There is already a prompt {name!r}. Change it from its own page.")
    prompts.set_description(name, _parse_description(form), actor=key.actor)
    return redirect("/prompt", name=name)


@router.post("/prompt/policy", dependencies=[limit_concurrency(ConcurrencyGroup.REQUEUE)])
def set_policy(ratings: _RatingService, key: _PromptAdminKey, form: forms.SessionForm) -> Response:
    """Store the policy fields that the form changes, so that defaults remain defaults."""
    name = _parse_prompt_name(form)
    fields = _parse_policy_fields(form)
    current_fields = ratings.get_policy(key, name).model_dump()
    changed_fields = {
        field: value for field, value in fields.items() if value != current_fields[field]
    }
    ratings.update_policy(key, name, forms.parse_form(ScoringPolicy, changed_fields))
    return redirect("/prompt", name=name)


@router.get("/prompt/marked", dependencies=[limit_concurrency(ConcurrencyGroup.DOWNLOAD)])
def download_rated_essays(
    request: Request,
    ratings: _RatingService,
    key: Annotated[ApiKey, require(permissions.can_export_ratings)],
    name: Name,
    format: downloads.TableFormat = "csv",
) -> Response:
    """Send the rated essays of the prompt `name` as a training file in `format`."""
    essays = list(_iter_rated_essays(ratings, key, name))
    return downloads.send_table(
        request, f"{name} marked", format, lambda path: exports.write_rated_essays(path, essays)
    )


def _iter_rated_essays(ratings: RatingService, key: ApiKey, prompt: str) -> Iterator[RatedEssay]:
    cursor: int | None = 0
    while cursor is not None:
        page = ratings.export_rated_essays(key, prompt, cursor)
        yield from page.essays
        cursor = page.next


def _parse_prompt_name(form: Mapping[str, str]) -> str:
    return forms.parse_form(_PromptNameForm, {"name": form.get("name", "")}).name


def _parse_description(form: Mapping[str, str]) -> PromptDescription:
    texts = {
        field: form.get(field, "").replace("\r\n", "\n")
        for field in ("question", "passage", "rubric")
    }
    # Empty fields are dropped, but every trait row has a hidden `readers_summed` field.
    row_indices = takewhile(lambda row_index: f"{row_index}:readers_summed" in form, count())
    trait_scales = {
        trait: forms.parse_prefixed_numbers(form, f"{row_index}:")
        for row_index in row_indices
        if (trait := form.get(f"trait-{row_index}", "").strip())
    }
    scale = forms.parse_prefixed_numbers(form, "scale:") or None
    return forms.parse_form(PromptDescription, {**texts, "scale": scale, "traits": trait_scales})


def _parse_policy_fields(form: Mapping[str, str]) -> dict[str, object]:
    set_size = forms.parse_number(form, "qualification_count")
    return {
        "policy": form.get("policy"),
        "tolerance": forms.parse_number(form, "tolerance"),
        "audit_rate": forms.parse_number(form, "audit_rate"),
        "double_rate": forms.parse_number(form, "double_rate"),
        "validity_rate": forms.parse_number(form, "validity_rate"),
        "qualification_count": int(set_size)
        if set_size is not None and set_size.is_integer()
        else set_size,
        "automatic_codes": tuple(code for code in ConditionCode if f"automatic:{code}" in form),
        "code_scores": forms.parse_prefixed_numbers(form, "worth:"),
    }
