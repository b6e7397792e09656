import numpy as np
import pytest
import torch

from spdl_d2.errors import SpdlError
from spdl_d2.masks.sam import Sam


@pytest.mark.parametrize("kind", ["boxes", "points"])
def test_our_decoding_equals_that_of_transformers(tiny_weights, kind):
    sam, random = Sam(tiny_weights, "cpu", torch.float32, 64), np.random.default_rng(0)
    features = sam.embed(random.integers(0, 255, (50, 90, 3), np.uint8))
    prompts = random.random((11, 4 if kind == "boxes" else 2))
    ours = getattr(sam, f"from_{kind}")(features, prompts)
    pixels = torch.tensor(prompts * 64 - 0.5).float()[None]
    given = {"input_boxes": pixels} if kind == "boxes" else {"input_points": pixels[:, :, None]}
    sam._model.config.mask_decoder_config._attn_implementation = "eager"
    theirs = sam._model(image_embeddings=[x.contiguous() for x in features], **given)
    assert ours.logits.shape == (11, 4, 16, 16)
    assert ours.logits.std(axis=0).mean() > 0.01  # The prompts matter.
    np.testing.assert_allclose(ours.logits[:, 1:], theirs.pred_masks[0], atol=1e-3, rtol=1e-3)
    np.testing.assert_allclose(ours.quality[:, 1:], theirs.iou_scores[0], atol=1e-4)


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(SpdlError, match=f"(?s){tmp_path.name}.*SPDL.MASKS.WEIGHTS"):
        Sam(str(tmp_path), "cpu", torch.float32, 64)
