"""An in-memory EC2 and Grid Engine, on which the production tick and store run in fast time."""
