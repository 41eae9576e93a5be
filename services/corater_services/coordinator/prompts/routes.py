"""Routes for prompts, and for which model scores each."""

from typing import Annotated

from fastapi import APIRouter, Body

from corater_services.coordinator.auth import permissions
from corater_services.coordinator.prompts.service import PromptService
from corater_services.coordinator.web.concurrency_limits import ConcurrencyGroup, limit_concurrency
from corater_services.coordinator.web.dependencies import AuthorizedPrompt, inject, require
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.common import Name, Note, RequestBody
from corater_services.schemas.models import ActivationList, PromptInfo, PromptList, ShadowComparison
from corater_services.schemas.ratings import PromptDescription

type _PromptService = Annotated[PromptService, inject(PromptService)]
type _PromptKey = Annotated[ApiKey, require(permissions.can_view_prompts)]
type _MonitorKey = Annotated[ApiKey, require(permissions.can_monitor)]
type _PromptAdminKey = Annotated[ApiKey, require(permissions.can_manage_prompts)]

# In each route the key comes before the prompt, so that its role is checked before its limits.
router = APIRouter(prefix="/v1/prompts", tags=["prompts"])


class ActivateModelRequest(RequestBody):
    reason: Note | None = None
    version: Name
    force: bool = False


class RollbackRequest(RequestBody):
    reason: Note | None = None


class StartShadowRequest(RequestBody):
    version: Name


@router.get("")
def list_prompts(prompts: _PromptService, key: _PromptKey) -> PromptList:
    """Each prompt's question, scale, models and counts."""
    return PromptList(prompts=prompts.list_prompts(key))


@router.post("/{prompt:text}/activate")
def activate_model(
    key: _PromptAdminKey,
    prompt: AuthorizedPrompt,
    body: ActivateModelRequest,
    prompts: _PromptService,
) -> PromptInfo:
    """Score new essays with this model. One that fails acceptance needs `force` and a reason."""
    return prompts.activate_model(
        prompt, body.version, actor=key.actor, force=body.force, reason=body.reason or ""
    )


@router.post("/{prompt:text}/rollback")
def roll_back_model(
    key: _PromptAdminKey,
    prompt: AuthorizedPrompt,
    body: Annotated[RollbackRequest, Body(default_factory=RollbackRequest)],
    prompts: _PromptService,
) -> PromptInfo:
    """Go back to the model that was active before. Essays keep the scores that they have."""
    return prompts.roll_back_model(prompt, actor=key.actor, reason=body.reason or "")


@router.get("/{prompt:text}/activations")
def list_activations(
    _key: _MonitorKey, prompt: AuthorizedPrompt, prompts: _PromptService
) -> ActivationList:
    """Newest first."""
    return ActivationList(activations=prompts.list_activations(prompt))


@router.put("/{prompt:text}/shadow")
def start_shadow(
    key: _PromptAdminKey,
    prompt: AuthorizedPrompt,
    body: StartShadowRequest,
    prompts: _PromptService,
) -> PromptInfo:
    """Have a second model judge each new essay too. It changes no outcome."""
    return prompts.set_shadow_model(prompt, body.version, actor=key.actor)


@router.delete("/{prompt:text}/shadow")
def stop_shadow(
    key: _PromptAdminKey, prompt: AuthorizedPrompt, prompts: _PromptService
) -> PromptInfo:
    """Take the model out of shadow. Its comparison can still be read."""
    return prompts.set_shadow_model(prompt, None, actor=key.actor)


@router.get("/{prompt:text}/shadow", dependencies=[limit_concurrency(ConcurrencyGroup.REPORT)])
def compare_shadow(
    _key: _MonitorKey,
    prompt: AuthorizedPrompt,
    prompts: _PromptService,
    version: Name | None = None,
    against: Name | None = None,
) -> ShadowComparison:
    """Compare two models on the same essays: by default, the one in shadow and the active one."""
    return prompts.compare_shadow_model(prompt, version, against)


@router.get("/{prompt:text}")
def get_prompt(key: _PromptKey, prompt: AuthorizedPrompt, prompts: _PromptService) -> PromptInfo:
    """The prompt's question, scale, models and counts."""
    return prompts.get_prompt(key, prompt)


@router.put("/{prompt:text}")
def describe_prompt(
    key: _PromptAdminKey, prompt: AuthorizedPrompt, body: PromptDescription, prompts: _PromptService
) -> PromptInfo:
    """Set what readers are told of a prompt. One that has no model is opened for them to mark."""
    return prompts.set_description(prompt, body, actor=key.actor)
