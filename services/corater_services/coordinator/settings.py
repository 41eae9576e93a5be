"""The coordinator's settings."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from corater.errors import InputError
from corater.referrals.phrases import read_phrases
from corater.schema.record import format_validation_error
from corater.schema.referral import Checks


class Settings(BaseSettings):
    """Each field can also be set by the environment variable CORATER_<NAME>."""

    model_config = SettingsConfigDict(
        env_prefix="CORATER_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    state_dir: Path = Path("corater-state")
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    redis_url: str | None = Field(default=None, repr=False)
    database_url: str | None = Field(default=None, repr=False)
    models: Path | None = None
    force: bool = False
    reason: str = ""
    admin_key: str | None = Field(default=None, repr=False, pattern=r"^[!-~]+$")
    monitor_key: str | None = Field(default=None, repr=False, pattern=r"^[!-~]+$")
    audit_rate: float = Field(default=0.05, ge=0, le=1)
    lease_seconds: float = Field(default=15, ge=0.1)
    batch_size: int = Field(default=96, ge=1, le=1000)
    max_backlog: int = Field(default=1_000_000, ge=1)
    retention_days: float | None = Field(default=None, gt=0)
    result_stream_length: int = Field(default=100_000, ge=1)
    welfare_referrals: bool = True
    similar_referrals: bool = True
    welfare_phrases: Path | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @model_validator(mode="after")
    def _require_reason_with_force(self) -> Self:
        if self.force and not self.reason.strip():
            raise ValueError("--force needs --reason, which is recorded")
        return self

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Build settings from `options`. A None value falls back to the environment or default."""
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            raise InputError(f"A setting is wrong: {format_validation_error(error)}.") from None

    def load_referral_checks(self) -> Checks:
        """Return the enabled referral checks, with the phrases in the `welfare_phrases` file."""
        phrases = read_phrases(self.welfare_phrases) if self.welfare_phrases else ()
        return Checks(
            welfare=self.welfare_referrals, similar=self.similar_referrals, phrases=phrases
        )

    @property
    def ledger_url(self) -> str:
        """`database_url`, or by default a SQLite file in the state directory."""
        return self.database_url or f"sqlite:///{self.state_dir / 'ledger.sqlite3'}"

    @property
    def admin_key_file(self) -> Path:
        """The file that holds the first admin key, if `admin_key` is not set."""
        return self.state_dir / "admin.key"

    @property
    def redis_url_file(self) -> Path | None:
        """The file to which `corater up` wrote the Redis URL, if it started the Redis in use."""
        file = self.state_dir / "redis" / "url"
        return file if file.is_file() and file.read_text().strip() == self.redis_url else None
