import os

from streamwatch.cli.options import RequiredConfig


def run(config: RequiredConfig) -> None:
    """Watch the experiments on Kafka. SIGHUP reloads the configuration."""
    # Else each thread of Polars keeps the memory that it has freed. Read when Polars is imported.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1")
    from streamwatch.engine.daemon import Daemon
    from streamwatch.settings.load import load

    Daemon(lambda: load(config)).run()
