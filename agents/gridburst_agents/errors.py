class WorkloadError(Exception):
    """A failure that is explained to a person: its message names the cause and the next step."""
