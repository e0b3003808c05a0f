"""Format plugins, under the watchdog or, after one has taken a worker down, in processes of their own."""

import logging
from collections.abc import Callable

from fusion_worker.fusion.child import START_SECONDS, Child, PluginLost
from fusion_worker.worker import translation
from fusion_worker.worker.context import Context
from fusion_worker.worker.health import FORMAT
from fusion_worker.worker.intake import Translate
from fusion_worker.worker.translation import Records, Translated, Translator

logger = logging.getLogger(__name__)

# `hang_seconds` is the limit for this many records. In isolation a step takes no more either, so that
# progress is committed however many of them hang.
_RECORDS_AT_ONCE = 8


def _in_parts(translate: Translate, translator: Translator, records: Records, size: int) -> Translated:
    whole = Translated([], {})
    for first in range(0, len(records.keys), size):
        part = Records(records.keys[first : first + size], records.values[first : first + size])
        messages, refusals = translate(translator, part)
        whole.messages.extend(messages)
        whole.refusals.update({first + place: refusal for place, refusal in refusals.items()})
    return whole


class GuardedFormats:
    """`check` raises once the assignment has ended or the worker must stop."""

    def __init__(self, context: Context, isolated: bool, check: Callable[[], None]) -> None:
        self._context, self._check = context, check
        self._isolated = isolated and context.intake.has_plugin_formats
        self._children: dict[str, Child[Translated]] = {}

    @property
    def records_per_step(self) -> int | None:
        return _RECORDS_AT_ONCE if self._isolated else None

    def translate(self, translator: Translator, records: Records) -> Translated:
        if translator.built_in:
            return translator.translate(records)
        guard = self._in_child if self._isolated else self._watched
        translated = _in_parts(guard, translator, records, _RECORDS_AT_ONCE)
        self._context.busy()
        return translated

    def end_isolation(self) -> None:
        self._isolated = False
        while self._children:
            self._children.popitem()[1].close()

    def _watched(self, translator: Translator, records: Records) -> Translated:
        self._context.health.doing(FORMAT, self._context.fusion.hang_seconds)
        return translator.translate(records)

    def _in_child(self, translator: Translator, records: Records) -> Translated:
        plan, hang_seconds = translator.plan, self._context.fusion.hang_seconds
        self._check()
        self._context.health.doing("an isolated format", START_SECONDS + 2 * hang_seconds)
        if plan.topic not in self._children:
            what = f"the format {plan.format_name}"
            self._children[plan.topic] = Child(translation.__name__, what, plan, Translated, hang_seconds)
            self._children[plan.topic].start()  # No record is to blame if this fails, so it ends the worker.
        try:
            return self._children[plan.topic].ask(records)
        except PluginLost as error:
            del self._children[plan.topic]
            if len(records.keys) == 1:
                logger.error("%s; that record gets a dead letter", error)
                return Translated([b""], {0: ("malformed", str(error))})
        return _in_parts(self._in_child, translator, records, 1)
