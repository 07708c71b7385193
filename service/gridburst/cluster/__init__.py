"""The cluster as values, and Grid Engine's rules for where a job may run. No I/O."""
