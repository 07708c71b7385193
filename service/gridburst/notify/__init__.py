"""Send notices by e-mail and webhook."""
