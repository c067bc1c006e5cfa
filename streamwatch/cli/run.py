from streamwatch.cli.options import RequiredConfig


def run(config: RequiredConfig) -> None:
    """Watch the experiments on Kafka. SIGHUP reloads the configuration."""
    from streamwatch.engine.daemon import Daemon
    from streamwatch.settings.load import load

    Daemon(lambda: load(config)).run()
