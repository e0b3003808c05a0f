"""Format plugins, under the watchdog or, after one has taken a worker down, in processes of their own."""

import logging

from fusion_worker.fusion.child import START_SECONDS, Child, PluginLost
from fusion_worker.worker import translation
from fusion_worker.worker.context import Context
from fusion_worker.worker.health import FORMAT
from fusion_worker.worker.translation import Records, Translated, Translator

logger = logging.getLogger(__name__)


class GuardedFormats:
    def __init__(self, context: Context, isolated: bool) -> None:
        self._context, self._isolated = context, isolated
        self._children: dict[str, Child[Translated]] = {}

    def translate(self, translator: Translator, records: Records) -> Translated:
        if translator.built_in:
            return translator.translate(records)
        if self._isolated:
            translated = self._ask(translator, records)
        else:
            self._context.health.doing(FORMAT, self._context.fusion.hang_seconds)
            translated = translator.translate(records)
        self._context.busy()
        return translated

    def end_isolation(self) -> None:
        self._isolated = False
        while self._children:
            self._children.popitem()[1].close()

    def _ask(self, translator: Translator, records: Records) -> Translated:
        plan, hang_seconds = translator.plan, self._context.fusion.hang_seconds
        if plan.topic not in self._children:
            what = f"the format {plan.format_name}"
            self._children[plan.topic] = Child(translation.__name__, what, plan, Translated, hang_seconds)
        self._context.health.doing("an isolated format", START_SECONDS + 2 * hang_seconds)
        try:
            return self._children[plan.topic].ask(records)
        except PluginLost as error:
            if len(records.keys) == 1:
                logger.error("%s; that record gets a dead letter", error)
                return Translated([b""], {0: ("malformed", str(error))})
        translated = Translated([], {})
        for place, (key, value) in enumerate(zip(*records, strict=True)):
            messages, refusals = self._ask(translator, Records([key], [value]))
            translated.messages.extend(messages)
            if refusals:
                translated.refusals[place] = refusals[0]
        return translated
