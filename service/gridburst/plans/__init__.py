"""Price the ways to meet a deadline, and keep a job to the accepted one. Optional."""
