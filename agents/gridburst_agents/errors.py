class WorkloadError(Exception):
    """An error for the user. Its message names the cause and the next step."""
