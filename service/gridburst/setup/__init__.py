"""Taking Gridburst to a real site: its settings, its changes to the cell, and its checks."""
