"""The REST API, and the listener that nodes talk to."""
