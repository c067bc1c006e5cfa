"""Pure functions from summaries or arrays to estimates."""
