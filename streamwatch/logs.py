"""Sets up the log on stderr, alike in each process."""

import logging


def configure_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("streamwatch").setLevel(logging.INFO)
    # The clients log each retry; streamwatch says once what it is waiting for.
    logging.getLogger("kafka").setLevel(logging.WARNING)
    logging.getLogger("kafka").addHandler(logging.NullHandler())
    logging.getLogger("kafka").propagate = False
