"""The calibrated probability that each pixel is wrong."""
