"""Where the classes are, what the numbers are, and how scores map onto their frame."""
