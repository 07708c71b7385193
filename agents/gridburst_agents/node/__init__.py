"""The node agent. It uses the standard library only, so an image needs just Python."""
