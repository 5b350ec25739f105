"""The public estimator: fitting, predicting, and its result."""
