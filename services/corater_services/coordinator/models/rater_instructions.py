"""The texts and scales shown to raters, from a prompt's model and its admin's description."""

from typing import NamedTuple

from corater.schema.scale import Scale
from corater.serialization.manifest import Manifest
from corater_services.schemas.errors import ConflictError, InvalidRequestError
from corater_services.schemas.ratings import PromptDescription


class RaterInstructions(NamedTuple):
    """A prompt's texts and its final scores' scales, each of which may add up several raters."""

    question: str
    passage: str
    rubric: str
    scale: Scale
    traits: dict[str, Scale]


def extract_instructions(manifest: Manifest) -> dict[str, RaterInstructions]:
    """Return the instructions that `manifest` holds for each of its prompts."""
    trait_scales = {name: trait.scale for name, trait in manifest.traits.items()}
    return {
        prompt: RaterInstructions(
            question,
            manifest.passages.get(prompt, ""),
            manifest.rubrics.get(prompt, ""),
            manifest.scale,
            trait_scales,
        )
        for prompt, question in manifest.prompts.items()
    }


def merge_instructions(
    model_instructions: RaterInstructions | None, description: PromptDescription
) -> RaterInstructions:
    """Overlay `description` on `model_instructions`, which are None if there is no model.

    A model always determines the final score's scale, since its scores are on that scale.
    """
    if model_instructions is None:
        if description.scale is None:
            raise InvalidRequestError(
                "A prompt with no model needs a scale, such as {min = 1, max = 6}."
            )
        return RaterInstructions(
            description.question,
            description.passage,
            description.rubric,
            description.scale,
            description.traits,
        )
    return RaterInstructions(
        description.question or model_instructions.question,
        description.passage or model_instructions.passage,
        description.rubric or model_instructions.rubric,
        model_instructions.scale,
        model_instructions.traits | description.traits,
    )


def require_same_scales(
    old_instructions: RaterInstructions, new_instructions: RaterInstructions
) -> None:
    """Raise a 409 error if `new_instructions` change or drop a scale of `old_instructions`."""
    scale_pairs = {"the score": (old_instructions.scale, new_instructions.scale)} | {
        f"trait {name!r}": (scale, new_instructions.traits.get(name))
        for name, scale in old_instructions.traits.items()
    }
    for label, (old_scale, new_scale) in scale_pairs.items():
        if old_scale != new_scale:
            raise ConflictError(
                f"Readers have marked {label} from {old_scale}. Keep that scale, or open a new "
                "prompt."
            )
