"""Hugging Face models, each with the image processor that was saved beside it."""

import os
import sys
from functools import cached_property
from typing import Any

import numpy as np
import torch

from segtrust._runtime.errors import InputError, import_extra
from segtrust.networks.runners import brief
from segtrust.networks.settings import Settings
from segtrust.networks.torch_runner import TorchRunner


def load_pretrained(source: str | os.PathLike) -> Any:
    transformers = import_extra("transformers", "huggingface")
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
    if missing := loading["missing_keys"]:
        raise InputError(
            f"{source} has no weights for {min(missing)}, which would be random. "
            "Use a checkpoint that was trained for segmentation."
        )
    return model


def is_pretrained(model: Any) -> bool:
    """Whether the model came from `from_pretrained`, so that its image processor can be looked up."""
    transformers = sys.modules.get("transformers")
    return bool(transformers and isinstance(model, transformers.PreTrainedModel) and model.name_or_path)


class HuggingFaceRunner(TorchRunner):
    """Resizes and normalises as the model's makers did, unless the user gives a mean or std."""

    model: Any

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
