"""Run surveys and trainings as jobs, and serve the promoted classifier. Optional."""
