"""Many replays: sweeps, trials and cohorts."""
