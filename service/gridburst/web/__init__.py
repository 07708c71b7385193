"""The dashboard. It is rendered on the server, and needs no JavaScript."""
