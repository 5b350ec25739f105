"""One file to one array and back: readers, geometry, exports and the model file."""
