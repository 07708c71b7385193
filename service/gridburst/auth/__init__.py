"""Tokens, log-ins and roles."""
