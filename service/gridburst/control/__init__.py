"""The tick, and the operations that the API and the dashboard share."""
