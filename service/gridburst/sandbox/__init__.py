"""A private real Grid Engine, and an emulated EC2 whose instances really boot."""
