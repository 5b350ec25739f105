"""Segment, pixel, patch and calibration metrics."""
