"""The daemon: a worker's loop, with its server and its deliveries."""
