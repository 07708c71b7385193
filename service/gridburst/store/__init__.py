"""The database. No function here calls anything outside it.

A statement that every tick runs is built once, at import: building one costs more than running it.
"""
