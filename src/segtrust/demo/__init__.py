"""Synthetic street scenes, a tiny network trained on them, and the whole pipeline run on its mistakes."""
