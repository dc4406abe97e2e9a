"""model_size against transformers' own count, on the meta device. Run `make test-peers`."""

import json
import os
import subprocess
from random import Random

from plugins.filter.placement import model_size
from plugins.plugin_utils.models.families import FAMILIES
from tests.unit.placement.configs import shared_models

COUNT = """
import json, sys, torch, transformers

def count(values):
    config = transformers.AutoConfig.for_model(**values)
    auto = transformers.AutoModelForImageTextToText if "text_config" in values else transformers.AutoModelForCausalLM
    with torch.device("meta"):
        model = auto.from_config(config)
    text = sum(one.numel() for name, one in model.named_parameters() if "visual" not in name)
    return {"parameters": text, "saved": config.to_json_string()}

print(json.dumps([count(values) for values in json.load(sys.stdin)]))
"""


def random_config(model_type, seed):
    """Each optional key is left out of some, so that the defaults are compared too."""
    pick = Random(f"{model_type}{seed}").choice
    config = {
        "model_type": model_type,
        "num_hidden_layers": pick([1, 4, 5]),
        "hidden_size": pick([256, 640]),
        "intermediate_size": pick([96, 200]),
        "num_attention_heads": pick([32, 64]),
        "vocab_size": pick([1000, 1234]),
    }
    optional = {"tie_word_embeddings": [True, False], "attention_bias": [True, False], "mlp_bias": [True, False]}
    if model_type.startswith("deepseek"):
        config.update(n_routed_experts=16, moe_intermediate_size=24, num_experts_per_tok=2)
        optional.update(q_lora_rank=[None, 48], kv_lora_rank=[40], qk_nope_head_dim=[12], qk_rope_head_dim=[8])
        optional.update(v_head_dim=[20], n_shared_experts=[1, 3], first_k_dense_replace=[0, 1, 2])
    else:
        optional.update(num_key_value_heads=[2, 16], head_dim=[16, 24])
    if model_type == "mixtral":
        config.update(num_local_experts=pick([4, 8]))
    if model_type == "qwen3_moe":
        config.update(num_experts=16, moe_intermediate_size=24)
        optional.update(decoder_sparse_step=[1, 2], mlp_only_layers=[[], [0, 3]])
    return {**config, **{key: pick(values) for key, values in optional.items() if pick([True, True, False])}}


def nested(outer, family, tied):
    text = {**random_config(family, 0), "model_type": f"{outer}_text", "num_key_value_heads": 2}
    text.update(attention_bias=False, tie_word_embeddings=tied)
    if family == "qwen2":
        text.pop("head_dim", None)
    return {"model_type": outer, "text_config": text, "vision_config": {"depth": 1}, "tie_word_embeddings": tied}


def test_parameters_equal_transformers_own_as_written_and_as_it_saves_them():
    towers = {"qwen2_vl": "qwen2", "qwen2_5_vl": "qwen2", "qwen3_vl": "qwen3", "qwen3_vl_moe": "qwen3_moe"}
    configs = [
        *(random_config(model_type, seed) for model_type in FAMILIES for seed in range(20)),
        *(nested(outer, family, tied) for outer, family in towers.items() for tied in (True, False)),
        *(one["config"] for one in shared_models().values()),
    ]
    python = os.path.abspath(os.environ["NPUOPS_TORCH_PYTHON"])
    done = subprocess.run([python, "-c", COUNT], input=json.dumps(configs), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    for config, theirs in zip(configs, json.loads(done.stdout.splitlines()[-1]), strict=True):
        assert model_size(config)["parameters"] == model_size(theirs["saved"])["parameters"] == theirs["parameters"], (
            config
        )
