"""Parses the texts of prompts, and adds new prompts to a pooled model."""

from collections.abc import Mapping, Sequence

from corater.errors import InputError, format_list
from corater.schema.payload import build_payloads
from corater.schema.prompt import Prompt
from corater.schema.record import Record
from corater.schema.stage import Stage
from corater.screening.prompt_hashes import PromptTexts
from corater.serialization.model_file import ModelFile
from corater.stages import concept, content, parse
from corater.stages.runner import Runner, bind_stage, load_stage, run_stages


def parse_prompts(
    prompts: Mapping[str, Prompt], parsing_stages: Sequence[Runner]
) -> dict[str, PromptTexts]:
    """Parse the question, passage, model answer and known texts of each prompt.

    Args:
        prompts: The prompts, by name.
        parsing_stages: The parse stage, and the discourse stage if the model has one.
    """
    prompt_texts = {}
    for name, prompt in prompts.items():
        texts = [prompt.question, prompt.passage, prompt.model_answer, *prompt.known_texts]
        question, passage, model_answer, *known_texts = run_stages(
            build_payloads(texts, None, name), parsing_stages
        )
        prompt_texts[name] = PromptTexts(question, passage, model_answer, tuple(known_texts))
    return prompt_texts


def add_prompts(model_file: ModelFile, prompts: Mapping[str, Prompt]) -> ModelFile:
    """Return a copy of `model_file` that also scores `prompts`, or `model_file` if none is new.

    Raises:
        InputError: If the model is not pooled, or a new prompt has another scale or lacks a model
            answer that the model needs.
    """
    manifest = model_file.manifest
    if not manifest.pooled:
        raise InputError("Only a pooled model can take on a new prompt. Train one with --pool.")
    new_prompts = {name: prompt for name, prompt in prompts.items() if name not in manifest.prompts}
    if not new_prompts:
        return model_file
    mismatched_names = [
        name
        for name, prompt in new_prompts.items()
        if prompt.scale and str(prompt.scale) != str(manifest.scale)
    ]
    if mismatched_names:
        raise InputError(
            f"The pooled model scores from {manifest.scale}, but prompt "
            f"{format_list(mismatched_names)} has another scale. Train a model for that scale."
        )

    parse_model = model_file.load_part(Stage.PARSE, parse.ParseModel).with_prompts(new_prompts)
    parsing_stages = [bind_stage(parse.run, parse_model)]
    if Stage.DISCOURSE in manifest.stages:
        parsing_stages.append(load_stage(Stage.DISCOURSE, model_file))
    prompt_texts = parse_prompts(new_prompts, parsing_stages)
    stage_models: dict[str, Record] = {
        Stage.PARSE: parse_model,
        Stage.CONTENT: model_file.load_part(Stage.CONTENT, content.ContentModel).with_prompts(
            prompt_texts
        ),
    }
    if Stage.CONCEPT in manifest.stages:
        concept_model = model_file.load_part(Stage.CONCEPT, concept.ConceptModel)
        if len(concept_model.supplied_answers) == len(manifest.prompts):
            _require_model_answers(new_prompts)
        model_answers = {name: texts.model_answer for name, texts in prompt_texts.items()}
        stage_models[Stage.CONCEPT] = concept_model.with_prompts(model_answers)

    questions = {name: prompt.question for name, prompt in new_prompts.items()}
    passages = {name: prompt.passage for name, prompt in new_prompts.items() if prompt.passage}
    rubrics = {name: prompt.rubric for name, prompt in new_prompts.items() if prompt.rubric}
    new_manifest = manifest.model_copy(
        update={
            "prompts": manifest.prompts | questions,
            "passages": manifest.passages | passages,
            "rubrics": manifest.rubrics | rubrics,
        }
    )
    return ModelFile.build(new_manifest, stage_models, base=model_file)


def _require_model_answers(prompts: Mapping[str, Prompt]) -> None:
    if names := [name for name, prompt in prompts.items() if not prompt.model_answer.strip()]:
        raise InputError(
            f"The pooled model compares each answer with a model answer, and prompt "
            f"{format_list(names)} has none. Give it a model_answer."
        )
