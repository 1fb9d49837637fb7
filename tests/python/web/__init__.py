"""Checks of the report page and the annotation app, in Chromium and under load."""
