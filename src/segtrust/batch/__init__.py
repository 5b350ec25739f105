"""Assessing a folder: each frame's job, the journal that lets a run resume, and the files that come out."""
