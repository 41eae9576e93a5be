"""Adding, listing and erasing a prompt's validity essays."""

from collections.abc import Callable

from corater.agreement.rater_scales import to_single_rater_scale
from corater_services.coordinator.db import audit_log, secure_delete
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.ratings import queue_repository, validity_repository
from corater_services.coordinator.ratings import repository as rating_repository
from corater_services.coordinator.ratings.rating_validation import validate_scores
from corater_services.coordinator.ratings.validity_selection import load_instructions
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.errors import InvalidRequestError, NotFoundError
from corater_services.schemas.raters import (
    MAX_VALIDITY_ESSAYS,
    AddValidityEssaysRequest,
    AddValidityEssaysResponse,
    ValidityEssay,
)
from corater_services.schemas.ratings import RatingValues
from corater_services.schemas.referrals import CreateReferralRequest


class ValidityService:
    """Manages validity essays within an API key's prompt limits. The caller checks roles.

    Args:
        database: The database that holds the ledger.
        models: The source of prompts and their scales.
        scrub_database: Removes the database's leftover copies after an erasure has committed.
    """

    def __init__(
        self, database: Database, models: ModelRegistry, scrub_database: Callable[[], None]
    ) -> None:
        self._database, self._models, self._scrub_database = database, models, scrub_database

    def add_essays(
        self, api_key: ApiKey, prompt: str, request: AddValidityEssaysRequest
    ) -> AddValidityEssaysResponse:
        """Store all the essays of `request` for `prompt`, or none, on behalf of `api_key`.

        A text that the prompt already has keeps its id, and takes the new scores and rationale.
        """
        self._models.resolve_version(api_key, prompt)  # raises if it is unknown or forbidden
        with self._database.write() as tx:
            instructions = load_instructions(tx.connection, self._models, prompt)
            scale, numbers = to_single_rater_scale(instructions.scale), []
            for position, essay in enumerate(request.essays, 1):
                values = RatingValues(score=essay.score, traits=essay.traits)
                try:
                    values = validate_scores(values, instructions, is_single_rater=True)
                except InvalidRequestError as error:
                    raise InvalidRequestError(f"Essay {position}: {error}") from None
                scores = values.model_dump(include={"score", "traits"})
                numbers.append(
                    validity_repository.save_essay(
                        tx, prompt, scale, essay.model_copy(update=scores)
                    )
                )
            total = len(validity_repository.list_essay_numbers(tx.connection, prompt, None))
            if total > MAX_VALIDITY_ESSAYS:
                raise InvalidRequestError(
                    f"The prompt would have {total:,} validity essays, and the limit is "
                    f"{MAX_VALIDITY_ESSAYS:,}. Erase some first."
                )
            # `load_validity_policies` finds only the prompts that have a stored policy.
            policy = rating_repository.load_policies(tx.connection, [prompt])[prompt]
            rating_repository.save_policy(tx, prompt, policy)
            audit_log.record_action(
                tx, api_key.actor, "validity.added", prompt, validity_essays=numbers
            )
        return AddValidityEssaysResponse(ids=numbers, total=total)

    def list_essays(self, api_key: ApiKey, prompt: str) -> list[ValidityEssay]:
        """List the validity essays of `prompt`, oldest first, if `api_key` may access it."""
        self._models.resolve_version(api_key, prompt)
        with self._database.read() as connection:
            return validity_repository.list_essays(connection, prompt)

    def erase_essay(self, api_key: ApiKey, prompt: str, number: int) -> None:
        """Erase the text of the essay `number` of `prompt`, on behalf of `api_key`.

        Its scores remain, so that no rater's qualification changes.
        """
        self._models.resolve_version(api_key, prompt)
        with self._database.write() as tx:
            if not validity_repository.list_essays(tx.connection, prompt, number):
                raise NotFoundError(f"The prompt {prompt!r} has no validity essay {number}.")
            validity_repository.erase_essay(tx, number)
            secure_delete.record_erasure(tx.connection, tx.now)
            audit_log.record_action(
                tx, api_key.actor, "validity.erased", prompt, validity_essay=number
            )
        self._scrub_database()

    def find_shortages(self, api_key: ApiKey) -> dict[str, int]:
        """Return how many essays each prompt of `api_key` lacks for its qualification set."""
        shortages = {}
        with self._database.read() as connection:
            for prompt, policy in rating_repository.load_validity_policies(connection).items():
                if policy.qualification_count and api_key.can_access_prompt(prompt):
                    scale = load_instructions(connection, self._models, prompt).scale
                    numbers = validity_repository.list_essay_numbers(
                        connection, prompt, to_single_rater_scale(scale)
                    )
                    shortages[prompt] = policy.qualification_count - len(numbers)
        return {prompt: shortage for prompt, shortage in shortages.items() if shortage > 0}

    def intercept_referral(self, api_key: ApiKey, request: CreateReferralRequest) -> bool:
        """Return whether `request` refers a validity essay that `api_key` was given.

        Such a referral concerns no candidate, so it is only recorded in the audit log.
        """
        alias = request.essay_id
        with self._database.read() as connection:
            assignment = validity_repository.find_assignments(connection, [alias]).get(alias)
            if assignment is None or assignment.key_id != api_key.id:
                return False
            essays = essay_repository.load_by_ids(connection, [alias]).values()
            # A later live essay may have taken the alias as its id. Its referral must not be lost.
            if queue_repository.load_assignments(connection, [essay.number for essay in essays]):
                return False
        detail = {"validity_essay": assignment.essay_number, "kind": request.kind}
        with self._database.write() as tx:
            entry = assignment.prompt, None, detail
            audit_log.record_actions(tx, api_key.actor, "validity.referred", [entry])
        return True
