import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose
from PIL import Image
from torch.nn.functional import interpolate

from segtrust import InputError, Network
from segtrust.networks.influence import Influence
from tests.networks.made import as_batch, picture, seeded

IMAGE = picture(shape=(48, 80))


def segformer_config():
    return transformers.SegformerConfig(
        num_labels=4, depths=[1] * 4, hidden_sizes=[8] * 4, num_attention_heads=[1] * 4, decoder_hidden_size=8,
        initializer_range=0.3,
    )  # fmt: skip


@pytest.fixture(scope="module")
def segformer():
    return seeded(lambda: transformers.SegformerForSemanticSegmentation(segformer_config())).eval()


@torch.no_grad()
def resized_logits(model, batch):
    return interpolate(model(batch).logits, IMAGE.shape[:2], mode="bilinear")[0]


def test_segformer_by_folder_by_name_and_as_a_module(segformer, tmp_path, monkeypatch):
    # A name is resolved through a cache laid out as the hub's, so nothing is fetched.
    cached = tmp_path / "models--someone--tiny"
    folder = cached / "snapshots" / ("0" * 40)
    segformer.save_pretrained(folder)
    transformers.SegformerImageProcessorPil(size=64, image_mean=[0.4] * 3, image_std=[0.2] * 3).save_pretrained(folder)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(folder.name)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    square = np.array(Image.fromarray(IMAGE).resize((64, 64), Image.Resampling.BILINEAR))
    logits = resized_logits(segformer, (as_batch(square) - 0.4) / 0.2)
    for model in (folder, "someone/tiny", type(segformer).from_pretrained(folder)):
        assert_allclose(Network(model, device="cpu")(IMAGE), logits, atol=1e-4)
    with pytest.raises(InputError, match="no such folder, nor a Hugging Face model"):
        Network("someone/other")(IMAGE)
    with pytest.raises(InputError, match="8-bit"):
        Network(folder)(IMAGE.astype(np.float32))


def test_without_a_processor_the_user_must_give_the_normalisation(segformer, tmp_path):
    segformer.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="--mean and --std"):
        Network(tmp_path)(IMAGE)
    logits = resized_logits(segformer, (as_batch(IMAGE) - 0.5) / 0.25)
    assert_allclose(Network(tmp_path, mean=0.5, std=0.25, device="cpu")(IMAGE), logits, atol=1e-4)


def test_a_processor_may_not_crop(segformer, tmp_path):
    segformer.save_pretrained(tmp_path)
    transformers.MobileNetV2ImageProcessorPil(size={"shortest_edge": 48}, crop_size=32).save_pretrained(tmp_path)
    logits = resized_logits(segformer, (as_batch(IMAGE) - 0.5) / 0.5)
    assert_allclose(Network(tmp_path, device="cpu")(IMAGE), logits, atol=1e-4)


def test_a_backbone_without_a_head_is_refused(tmp_path):
    transformers.SegformerModel(segformer_config()).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no weights for decode_head"):
        Network(tmp_path, mean=0.5)(IMAGE)


def test_mask2former_agrees_with_its_own_postprocessing(tmp_path):
    stages = ["stage1", "stage2", "stage3", "stage4"]
    backbone = transformers.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_features=stages)
    config = transformers.Mask2FormerConfig(
        backbone_config=backbone, num_labels=4, feature_size=32, mask_feature_size=32, hidden_dim=32, num_queries=6,
        encoder_layers=1, decoder_layers=2, encoder_feedforward_dim=16, dim_feedforward=16, init_std=0.1,
    )  # fmt: skip
    model = seeded(lambda: transformers.Mask2FormerForUniversalSegmentation(config)).eval()
    processor = transformers.Mask2FormerImageProcessorPil(size={"height": 64, "width": 64})
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    with torch.no_grad():
        output = model(**processor(images=IMAGE, return_tensors="pt"))
    votes = processor.post_process_semantic_segmentation(output, [IMAGE.shape[:2]], return_segmentation_scores=True)
    votes = votes[0].segmentation_scores

    scores = Network(tmp_path, device="cpu")(IMAGE)
    assert_allclose(scores.sum(0), 1, atol=1e-5)
    assert np.abs(scores - (votes / votes.sum(0)).numpy()).mean() < 0.1 * scores.std((1, 2)).mean()


@pytest.mark.parametrize(
    ("dropped", "is_used"), [("auxiliary_head.", False), ("decode_head.bottleneck.batch_norm.running_mean", True)]
)
def test_weights_may_be_missing_only_if_the_scores_do_not_depend_on_them(tmp_path, dropped, is_used):
    stages = ["stage1", "stage2", "stage3", "stage4"]
    backbone = transformers.ConvNextConfig(hidden_sizes=[8] * 4, depths=[1] * 4, out_features=stages)
    config = transformers.UperNetConfig(backbone_config=backbone, hidden_size=8, auxiliary_in_channels=8, num_labels=4)
    model = seeded(lambda: transformers.UperNetForSemanticSegmentation(config)).eval()
    kept = {name: weight for name, weight in model.state_dict().items() if not name.startswith(dropped)}
    assert len(kept) < len(model.state_dict())
    model.save_pretrained(tmp_path, state_dict=kept)
    network = Network(tmp_path, mean=0.5, device="cpu")
    if is_used:
        with pytest.raises(InputError, match=f"no weights for {dropped}"):
            network(IMAGE)
    else:
        assert_allclose(network(IMAGE), resized_logits(model, as_batch(IMAGE) - 0.5), atol=1e-5)
        assert network._fingerprint == Network(tmp_path, mean=0.5, device="cpu")._fingerprint


def test_influence_passes_through_comparisons_views_and_python():
    weights = {name: torch.ones(2) for name in ("compared", "assigned", "branched", "discarded", "measured")}
    with Influence(weights) as influence:
        result = torch.zeros(weights["measured"].shape) + (weights["compared"] > 0)
        result[:1][0] = weights["assigned"][0]
        result = result + 1 if weights["branched"].sum() else result
        torch.add(result, weights["discarded"])
    assert influence.on(result) == {"compared", "assigned", "branched"}
