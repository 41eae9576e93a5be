"""API keys and their roles."""

from enum import StrEnum

from corater.errors import format_list
from corater.schema.record import Record
from corater_services.schemas.errors import ForbiddenError


class Role(StrEnum):
    SUBMIT = "submit"
    RATE = "rate"
    MONITOR = "monitor"
    REFER = "refer"
    ADMIN = "admin"


class ApiKey(Record):
    """An API key, without its secret."""

    id: str
    name: str
    role: Role
    prompts: tuple[str, ...] | None = None
    """The prompts that it may access, or null for all."""
    sittings: tuple[str, ...] | None = None
    """The sittings that it may access, or null for all and for essays outside any sitting."""
    created_at: float
    revoked_at: float | None = None

    @property
    def actor(self) -> str:
        """The key's name in the audit log."""
        return f"{self.name} ({self.id})"

    def can_access_prompt(self, prompt: str) -> bool:
        """Return whether the key may access `prompt`."""
        return self.prompts is None or prompt in self.prompts

    def can_access_sitting(self, sitting: str | None) -> bool:
        """Return whether the key may access `sitting`, where None means outside any sitting."""
        return self.sittings is None or sitting in self.sittings

    def can_access_essay(self, prompt: str, sitting: str | None) -> bool:
        """Return whether the key may access an essay with this `prompt` and `sitting`."""
        return self.can_access_prompt(prompt) and self.can_access_sitting(sitting)

    def require_sitting_access(self, sitting: str | None) -> None:
        """Raise `ForbiddenError` unless the key may access `sitting`."""
        if not self.can_access_sitting(sitting):
            names = format_list([repr(name) for name in self.sittings or ()])
            raise ForbiddenError(
                f"This key is limited to some sittings. Name one of them: {names}."
            )

    def require_prompt_access(self, prompt: str) -> None:
        """Raise `ForbiddenError` unless the key may access `prompt`."""
        if not self.can_access_prompt(prompt):
            raise ForbiddenError(f"This key is limited to other prompts than {prompt!r}.")


class NewApiKey(ApiKey):
    key: str
    """The secret. It is shown once, and only its hash is stored."""


class ApiKeyList(Record):
    keys: list[ApiKey]
