"""The `gridburst` command."""
