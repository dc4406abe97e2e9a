"""Model configs: the shared ones, and small ones of the tests' own."""

import json

from tests.support.data import data_path

# Each layer has 4 x 4096^2 + 3 x 4096 x 8192 = 160 Mi weights, and caches 16 KiB a token.
DENSE = {
    "model_type": "llama",
    "num_hidden_layers": 12,
    "hidden_size": 4096,
    "intermediate_size": 8192,
    "num_attention_heads": 32,
    "vocab_size": 1024,
}
MIXTRAL = {
    **DENSE,
    "model_type": "mixtral",
    "num_hidden_layers": 32,
    "intermediate_size": 14336,
    "num_key_value_heads": 8,
    "vocab_size": 32000,
    "num_local_experts": 8,
}
VISION = {"depth": 27, "hidden_size": 1152, "intermediate_size": 4304}


def shared_models():
    return json.loads(data_path("models.json").read_text())["models"]


def shared_config(name):
    return shared_models()[name]["config"]
