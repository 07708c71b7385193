"""Gridburst lets a Grid Engine cluster overflow into EC2 under a cost cap."""
