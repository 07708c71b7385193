"""The auction mechanism: orders in, priced fills out. It keeps no state."""
