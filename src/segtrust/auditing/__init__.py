"""Finding mistakes in the labels."""
