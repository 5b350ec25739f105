from tests.batch.fixtures import estimator, frames, model, volumes

__all__ = ["estimator", "frames", "model", "volumes"]
