"""Commands for the survey and for training."""
