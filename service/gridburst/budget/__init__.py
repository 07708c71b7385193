"""Caps, the ledger, and requests to spend past a cap."""
