import os

from streamwatch.cli.options import RequiredConfig


def run(config: RequiredConfig) -> None:
    """Watch the experiments on Kafka. SIGHUP reloads the configuration."""
    # Both are read when Polars is imported. Batches are too small for more threads to pay for their hand-overs,
    # and with more arenas, each thread keeps the memory that it has freed. Polars would return freed memory
    # within half a second, just before the next batch needs it, and getting it back takes longer than filling it.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,dirty_decay_ms:60000,oversize_threshold:0")
    from streamwatch.allocator import keep_freed_memory
    from streamwatch.engine.live.daemon import Daemon
    from streamwatch.settings.load import load

    keep_freed_memory()
    Daemon(lambda: load(config)).run()
