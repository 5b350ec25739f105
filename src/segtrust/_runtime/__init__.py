"""Errors, progress, threads, the cluster, and the few steps that differ between arrays and tensors."""
