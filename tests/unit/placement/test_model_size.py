"""model_size. tests/peers/test_transformers.py holds it against many more shapes."""

import json

import pytest
from ansible.errors import AnsibleFilterError

from plugins.filter.placement import model_size
from tests.unit.placement.configs import DENSE, MIXTRAL, VISION, shared_config, shared_models


def test_parameters_equal_those_that_transformers_counted():
    models = shared_models()
    counted = {name: model_size(one["config"])["parameters"] for name, one in models.items()}
    assert len(counted) == 10 and counted == {name: one["parameters"] for name, one in models.items()}


@pytest.mark.parametrize(("name", "size"), [("Qwen3-235B-A22B", 192_512), ("DeepSeek-V3", 70_272)])
def test_the_kv_cache_is_as_in_the_reference(name, size):
    assert model_size(shared_config(name))["kv_bytes_per_token"] == size


@pytest.mark.parametrize(("dtype", "bits"), [("bf16", 16), ("Float16", 16), ("W8A8", 8), ("w4a8", 4.5)])
def test_only_linear_layers_are_quantised(dtype, bits):
    unquantised = 2 * 1024 * 4096 + 25 * 4096
    assert model_size(DENSE, dtype)["weight_bytes"] == 12 * 160 * 2**20 * bits / 8 + 2 * unquantised


def test_a_nested_text_config_is_followed_and_the_tower_adds_only_bytes():
    nested = model_size({"model_type": "llava", "text_config": DENSE, "vision_config": VISION})
    assert nested["parameters"] == model_size(DENSE)["parameters"]
    assert nested["weight_bytes"] - model_size(DENSE)["weight_bytes"] == 2 * 27 * (4 * 1152**2 + 2 * 1152 * 4304)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_saved_file_gives_the_same_size(encoding):
    saved = json.dumps({**DENSE, "name": "模型"}, indent=2, ensure_ascii=False).replace("\n", "\r\n").encode(encoding)
    assert model_size(saved) == model_size(saved.decode("utf-8", "surrogateescape")) == model_size(DENSE)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({**DENSE, "model_type": "gemma2"}, "'gemma2' is unknown.* llama, mistral"),
        ({**DENSE, "model_type": "qwen2_moe"}, "'qwen2_moe' is unknown"),
        ({"model_type": "llama", "text_config": {**DENSE, "model_type": "llama4_text"}}, "'llama4_text' is unknown"),
        ({"version": 1}, "has no model_type"),
        ({**DENSE, "hidden_size": None}, "hidden_size is missing"),
        ({**DENSE, "num_hidden_layers": 10**9}, "num_hidden_layers is 1000000000. .* 1 to 256"),
        ({**DENSE, "num_key_value_heads": 5}, "do not divide"),
        ({**MIXTRAL, "num_experts_per_tok": 9}, "num_experts_per_tok is 9"),
        ([DENSE], "must be a mapping"),
        ('{"model_type": "llama",\n}', "not JSON.* line"),
        (" " * (2**22 + 1), "limit of 4 MB"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_config_that_cannot_be_sized_is_refused(config, message):
    with pytest.raises(AnsibleFilterError, match=message):
        model_size(config)
