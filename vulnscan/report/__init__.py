"""Renders a scan's result. Never imports torch."""
