"""Pages for surveys and trainings."""

from gridburst.web.workloads.pages import page_values, router

__all__ = ["page_values", "router"]
