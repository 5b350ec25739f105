"""Which pixels to trust: softmax scores, disagreement, QIPF, DDU and the learned error map."""
