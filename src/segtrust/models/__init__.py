"""Meta-models behind one protocol, their training, and the architecture search."""
