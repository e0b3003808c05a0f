"""`dependence`, the monitor over files, and `accept-baseline`, which steers the live one."""

import logging
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from fusion_worker.cli.inputs import Inputs
from fusion_worker.cli.options import AsJson, Config, ReportFile
from fusion_worker.cli.standard_output import write
from fusion_worker.errors import SettingsError

logger = logging.getLogger(__name__)


def dependence(
    *,
    window: Annotated[
        int | None,
        typer.Option(
            metavar="M", min=1, help="The scan statistic's window. By default, from the list length."
        ),
    ] = None,
    save_baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a baseline of all these probes.")
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Look for drift from this baseline or model, not from the first probes."
        ),
    ] = None,
    as_json: AsJson = False,
    report: ReportFile = None,
    inputs: Inputs,
) -> None:
    """Measure how the matchers depend on one another, and look for drift."""
    import msgspec

    from fusion_worker.cli.progress import progress, tracked
    from fusion_worker.monitor.baseline import Baseline
    from fusion_worker.monitor.survey import Survey
    from fusion_worker.reports.dependence_text import dependence_text

    if baseline and save_baseline:
        raise SettingsError("give --baseline or --save-baseline, not both")
    settings = inputs.settings.monitor if inputs.settings else None
    if settings and not save_baseline:
        baseline = baseline or settings.baseline
    for output in (save_baseline, report):
        inputs.require_place_for(output, baseline)
    given = Baseline.load(baseline) if baseline else None
    archive = inputs.open(once=True)
    survey = Survey(archive.matchers, depth=archive.depth, window=window, baseline=given, settings=settings)
    with progress() as show:
        for group in tracked(archive.groups(), show, "Comparing", archive.probe_count):
            survey.add(group)
    found = survey.result()
    if save_baseline:
        survey.baseline().save(save_baseline)
        if found.alarms or found.stale_baselines:
            logger.warning("warning: these probes change part-way, so they make a poor baseline")
    if report:
        from fusion_worker.reports.dependence import dependence_page

        dependence_page(found, survey.sample(), survey.timeline).save(report)
    write((msgspec.json.encode(found) if as_json else dependence_text(found).encode()) + b"\n")


def accept_baseline(
    config: Config = None,
    baseline: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A saved baseline or a model. By default, the workers warm up anew."
        ),
    ] = None,
) -> None:
    """Close the running workers' drift alarms, and give them a new baseline."""
    from fusion_worker.log.connect import connect
    from fusion_worker.log.interface import Outgoing
    from fusion_worker.monitor.baseline import Baseline
    from fusion_worker.monitor.records import accept_baseline_command
    from fusion_worker.settings import load_settings
    from fusion_worker.worker.topics import InternalTopics

    settings = load_settings(config)
    accepted = Baseline.load(baseline) if baseline else None
    if accepted:
        accepted.require_pair_of(settings.matchers)
    command = accept_baseline_command(accepted.to_dict() if accepted else None)
    topic = InternalTopics.of(settings).monitor
    with closing(connect(settings.kafka)) as log:
        if topic not in log.partition_counts([topic]):
            raise SettingsError(f"there is no topic {topic}: no worker has run with this kafka.group_id")
        with closing(log.publisher()) as publisher:
            publisher.publish(Outgoing(topic, 0, [None], [command]))
    then = (
        "take this baseline"
        if accepted
        else f"learn a baseline from the next {settings.monitor.warm_up_probes:,} probes"
    )
    typer.echo(f"Sent. The workers will close their drift alarms and {then}.", err=True)
