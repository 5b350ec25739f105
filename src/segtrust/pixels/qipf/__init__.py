"""QIPF: kernel fields over logits, their modes and read-outs."""
