"""Predict when jobs finish and what they cost. No I/O."""
