"""The database. No function here calls anything outside it."""
