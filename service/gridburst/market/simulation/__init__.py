"""Simulate traders on the real clearing code, against first come, first served at one price."""
