"""Rankings without any label: of a network's segments, pixels, classes and frames, and of networks."""
