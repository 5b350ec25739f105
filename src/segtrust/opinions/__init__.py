"""Second opinions: other maps of class probabilities for the same frame."""
