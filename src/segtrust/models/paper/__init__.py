"""The graph paper's meta-models, their training and their search."""
