"""The `run` command."""

from fusion_worker.cli.options import Config


def run(config: Config = None) -> None:
    """Run a worker: rankings from Kafka in, fused results out."""
    from fusion_worker.worker.service import serve

    serve(config)
