"""Predicted masks in place of scores: telling the two apart, and making scores of a mask."""
