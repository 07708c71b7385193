"""The dashboard. Pages are made on the server; a script only draws plots and keeps them fresh."""
