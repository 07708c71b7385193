"""Replay a site's history under a scaling policy, with no Grid Engine and no AWS."""
