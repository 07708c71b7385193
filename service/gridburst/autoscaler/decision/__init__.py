"""What a tick does, as a pure function of a snapshot. Start at `decide`."""
