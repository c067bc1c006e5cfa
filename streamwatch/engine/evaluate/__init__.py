"""The leader's work on the store: joins, evaluations, alerts and upkeep."""
