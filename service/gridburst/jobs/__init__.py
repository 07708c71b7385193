"""Submit jobs exactly once, and track them to their end."""
