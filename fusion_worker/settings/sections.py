"""Every setting, with its type and default."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from fusion_worker.errors import suggestion
from fusion_worker.fusion.model import Model
from fusion_worker.fusion.recipe import DEFAULT_TOP_K, Recipe, choose_model
from fusion_worker.log.connection import KafkaSettings
from fusion_worker.matchers import Matchers
from fusion_worker.monitor.settings import MonitorSettings

MEBIBYTE = 1 << 20
TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
Seconds = Annotated[float, Field(gt=0, le=1e9)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Input(Section):
    """An input topic. One that is bound to a matcher takes no other matcher's rankings."""

    topic: TopicName
    matcher: str | None = None
    format: str = "msgpack"


class TopicSettings(Section):
    rankings: TopicName = "fusion.rankings"
    rankings_format: str = "msgpack"
    # Where given, these are read in place of `rankings`.
    inputs: tuple[Input, ...] = ()
    results: TopicName = "fusion.results"
    results_format: Literal["msgpack", "json"] = "msgpack"
    revisions: TopicName = "fusion.revisions"
    dead_letters: TopicName = "fusion.dead-letters"
    # For the topics that the worker has to create.
    partitions: int = Field(default=12, ge=1, le=4096)

    @property
    def all_inputs(self) -> tuple[Input, ...]:
        return self.inputs or (Input(topic=self.rankings, format=self.rankings_format),)


class JoinSettings(Section):
    timeout_seconds: Seconds = 5
    forward_wait_seconds: Seconds = 30
    remember_complete_seconds: Seconds = 300
    remember_incomplete_seconds: Seconds = 24 * 3600
    max_open_bytes: int = Field(default=256 * MEBIBYTE, ge=1)
    max_incomplete_bytes: int = Field(default=128 * MEBIBYTE, ge=1)
    max_message_bytes: int = Field(default=4 * MEBIBYTE, ge=1, le=12 * MEBIBYTE)


class StrategyChoice(Section):
    strategy: str | None = None
    model: Path | None = None
    options: dict[str, Any] = {}


class FusionSettings(StrategyChoice):
    top_k: int = Field(default=DEFAULT_TOP_K, ge=1)
    depth: int | None = Field(default=None, ge=1)
    explain: bool = False
    # How long a plugin may take over one small batch before it counts as hung.
    hang_seconds: Seconds = 10


class ShadowSettings(StrategyChoice):
    name: str = Field(min_length=1)
    topic: TopicName | None = None


class MetricsSettings(Section):
    host: str = "127.0.0.1"
    port: int = Field(default=9464, ge=0, le=65535)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="FUSION_",
        env_nested_delimiter="__",
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
    )

    matchers: list[str]
    # The matchers whose scores are distances. Where absent, a model's are used.
    distances: list[str] | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    kafka: KafkaSettings = KafkaSettings()
    topics: TopicSettings = TopicSettings()
    join: JoinSettings = JoinSettings()
    fusion: FusionSettings = FusionSettings()
    shadows: tuple[ShadowSettings, ...] = ()
    monitor: MonitorSettings = MonitorSettings()
    metrics: MetricsSettings = MetricsSettings()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @model_validator(mode="after")
    def _agree(self) -> Self:
        Matchers(self.matchers, self.distances or ())
        topics = self.topics
        for source in topics.inputs:
            if source.matcher not in (None, *self.matchers):
                hint = suggestion(str(source.matcher), self.matchers)
                raise ValueError(
                    f"topic {source.topic!r} is bound to the unknown matcher {source.matcher!r}; {hint}"
                )
        names = [*(source.topic for source in topics.all_inputs), *self.output_topics]
        for kind, used in (("topic", names), ("shadow name", [shadow.name for shadow in self.shadows])):
            for name in used:
                if used.count(name) > 1:
                    raise ValueError(f"the {kind} {name!r} is used twice")
        return self

    @property
    def output_topics(self) -> list[str]:
        shadows = [shadow.topic for shadow in self.shadows if shadow.topic]
        return [self.topics.results, self.topics.revisions, self.topics.dead_letters, *shadows]

    def recipe(self, choice: StrategyChoice | None = None) -> Recipe:
        """The live strategy's recipe, or a shadow's. It reads the model file."""
        choice = choice or self.fusion
        stored = Model.load(choice.model) if choice.model else None
        model = choose_model(self.matchers, self.distances, choice.strategy, stored, choice.options)
        return Recipe(
            model=model, top_k=self.fusion.top_k, depth=self.fusion.depth, explain=self.fusion.explain
        )
