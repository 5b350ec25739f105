"""What labelling tools export: for each image, shapes with the names of their classes."""
