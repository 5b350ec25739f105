"""Hugging Face models, each with the image processor that was saved beside it."""

import os
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from segtrust._runtime.errors import InputError
from segtrust.networks.influence import Influence
from segtrust.networks.runners import brief
from segtrust.networks.settings import Settings
from segtrust.networks.torch_runner import TorchRunner


def load_pretrained(source: str | os.PathLike) -> tuple[Any, list[str]]:
    """The model, and the names of the weights that its checkpoint lacks."""
    import transformers

    try:
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
    except OSError as error:
        raise InputError(f"{source}: no such folder, nor a Hugging Face model within reach. {brief(error)}") from error
    if config.model_type in ("maskformer", "mask2former"):
        loader = transformers.AutoModelForUniversalSegmentation
    elif type(config) in transformers.MODEL_FOR_SEMANTIC_SEGMENTATION_MAPPING:
        loader = transformers.AutoModelForSemanticSegmentation
    else:
        raise InputError(
            f"{source}: {config.model_type} is no semantic segmentation model, MaskFormer or Mask2Former. "
            "Wrap it in a function that returns (batch, classes, *spatial)."
        )
    model, loading = loader.from_pretrained(source, config=config, trust_remote_code=False, output_loading_info=True)
    missing, weights = sorted(loading["missing_keys"]), model.state_dict()
    for name in missing:  # Left random, they would change the hash with every load.
        weights[name].zero_()
    return model, missing


def is_pretrained(model: Any) -> bool:
    """Whether the model came from `from_pretrained`, so that its image processor can be looked up."""
    transformers = sys.modules.get("transformers")
    return bool(transformers and isinstance(model, transformers.PreTrainedModel) and model.name_or_path)


class HuggingFaceRunner(TorchRunner):
    """Resizes and normalises as the model's makers did, unless the user gives a mean or std."""

    model: Any

    def __init__(self, model: Any, device: str | None, threads: int, missing: Sequence[str] = ()) -> None:
        super().__init__(model, device, threads)
        self._missing_weights = missing

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        # Published checkpoints lack weights that never reach the scores. The first batch shows whether these do.
        if self._missing_weights:
            weights = self.model.state_dict()
            with Influence({name: weights[name] for name in self._missing_weights}) as influence:
                scores = super().forward(batch)
            if needed := influence.on(scores):
                raise InputError(
                    f"{self.model.name_or_path} has no weights for {min(needed)}, which its scores depend on. "
                    "Use a checkpoint that was trained for segmentation."
                )
            self._missing_weights = ()
        return super().forward(batch)

    @cached_property
    def processor(self) -> Any:
        source = self.model.name_or_path
        try:
            return sys.modules["transformers"].AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
        except OSError as error:
            raise InputError(
                f"{source} has no image processor to normalise images with. Save one there, or give --mean and --std."
            ) from error

    def prepare(self, pixels: np.ndarray, settings: Settings) -> torch.Tensor:
        if settings.mean or settings.std:
            return super().prepare(pixels, settings)
        if pixels.dtype != np.uint8 or pixels.shape[3:] not in ((1,), (3,)):
            raise InputError("The model's image processor takes 8-bit pictures. For others, give --mean and --std.")
        # Scores must cover the image, no less and no more.
        whole = {step: False for step in ("do_center_crop", "do_pad") if getattr(self.processor, step, None)}
        images = list(pixels.repeat(3 // pixels.shape[3], axis=3))
        prepared = self.processor(images=images, input_data_format="channels_last", return_tensors="pt", **whole)
        return prepared["pixel_values"]
