"""From a user's files and arrays to checked frames: what is decided once, pairing, and the dataset."""
