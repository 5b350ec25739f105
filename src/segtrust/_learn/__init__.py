"""What several subjects train with: folds, logistic regression, trees, the perceptron, stored arrays."""
