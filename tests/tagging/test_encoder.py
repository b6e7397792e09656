import numpy as np
import pytest
import torch
from PIL import Image

import spdl_d2
from spdl_d2.readers.opening import open_images
from spdl_d2.tagging.encoder import Encoder
from spdl_d2.utils.cache import Cache
from tests.helpers import write, write_image


@pytest.fixture(scope="module")
def tiny_siglip(tmp_path_factory):
    import transformers as hf  # Slow to import.
    from tokenizers import Tokenizer, models, pre_tokenizers

    folder = tmp_path_factory.mktemp("siglip")
    shape = {"hidden_size": 16, "intermediate_size": 16}
    shape |= {"num_hidden_layers": 1, "num_attention_heads": 1}
    config = hf.SiglipConfig(
        text_config=shape | {"vocab_size": 4, "max_position_embeddings": 8},
        vision_config=shape | {"image_size": 16, "patch_size": 8},
    )
    torch.manual_seed(0)
    hf.SiglipModel(config).save_pretrained(folder)
    words = Tokenizer(models.WordLevel({"?": 0, "_": 1, "fox": 2, "owl": 3}, "?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    hf.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="_").save_pretrained(folder)
    hf.SiglipImageProcessor(size={"height": 16, "width": 16}).save_pretrained(folder)
    return folder


def test_scores_are_those_of_the_models_own_forward_pass(tiny_siglip, tmp_path):
    import transformers as hf

    files = [write_image(tmp_path / name) for name in ("a.png", "b.png")]
    encoder, texts = Encoder(tiny_siglip, "cpu", Cache()), ["a fox.", "an owl."]
    images = encoder.images(open_images(tmp_path, ["a.png", "b.png"])[0])
    model = hf.SiglipModel.from_pretrained(tiny_siglip)
    pixels = hf.AutoImageProcessor.from_pretrained(tiny_siglip)(
        list(map(Image.open, files)), return_tensors="pt"
    )
    tokens = torch.tensor([[0, word, 0, 1, 1, 1, 1, 1] for word in (2, 3)])
    expected = model(input_ids=tokens, **pixels).logits_per_image - model.logit_bias
    scores = encoder.scale * images @ encoder.texts(texts).T
    np.testing.assert_allclose(scores, expected.detach(), atol=0.02)


def test_the_command_tags_with_a_model_in_a_folder(tiny_siglip, tmp_path, spdl):
    write_image(tmp_path / "photos/a.png")
    flags = ["--names", "fox,owl", "--tag-model", tiny_siglip, "--out", tmp_path / "t.csv"]
    assert "1 image(s) are model-labelled" in spdl("tag", tmp_path / "photos", *flags)
    header, row = (tmp_path / "t.csv").read_text().splitlines()
    assert header == "image,tagged_by,fox,owl" and row.startswith("a.png,model-labelled,0.")


@pytest.mark.parametrize("config", [None, '{"model_type": "bert"}', '{"model_type": "siglip"}'])
def test_a_folder_without_the_model_is_named(tmp_path, config):
    write_image(tmp_path / "a.png")
    if config:
        write(tmp_path / "model/config.json", config)
    with pytest.raises(spdl_d2.SpdlError, match=r"Cannot load the model '.*model'"):
        spdl_d2.tag(tmp_path, "fox", tmp_path / "t.csv", tag_model=tmp_path / "model")
