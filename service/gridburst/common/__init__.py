"""Units, errors, settings and states: the values that every other package uses. No I/O."""
