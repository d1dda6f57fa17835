"""What it costs to record rollouts: under load, for each turn, on disk and in an export."""
