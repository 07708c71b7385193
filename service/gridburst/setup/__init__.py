"""Set Gridburst up at a real site: write its settings, change the cell, and check both."""
