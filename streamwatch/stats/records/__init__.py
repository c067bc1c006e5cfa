"""What the statistics return. Differences are oriented so that positive favours B; shares run from 0 to 1."""
