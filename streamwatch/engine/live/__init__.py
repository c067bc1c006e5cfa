"""The daemon is a worker's loop, with an HTTP server and delivery threads beside it."""
