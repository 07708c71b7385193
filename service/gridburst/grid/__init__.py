"""Grid Engine: its commands, its DRMAA library and its accounting file."""
