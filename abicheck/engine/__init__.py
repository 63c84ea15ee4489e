"""Settings, and the way from sources to a report. `pipeline.py` is the place to start."""
