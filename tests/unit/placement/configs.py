"""Model configs that are written here, and the way to those that lie outside the repository."""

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

# Real models, with only the sizes that their makers publish.
DEEPSEEK_V3 = {
    "model_type": "deepseek_v3",
    "num_hidden_layers": 61,
    "hidden_size": 7168,
    "intermediate_size": 18432,
    "num_attention_heads": 128,
    "vocab_size": 129280,
    "n_routed_experts": 256,
    "moe_intermediate_size": 2048,
}
QWEN3_235B = {
    "model_type": "qwen3_moe",
    "num_hidden_layers": 94,
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_attention_heads": 64,
    "head_dim": 128,
    "vocab_size": 151936,
    "num_experts": 128,
    "moe_intermediate_size": 1536,
}
QWEN3_32B = {
    "model_type": "qwen3",
    "num_hidden_layers": 64,
    "hidden_size": 5120,
    "intermediate_size": 25600,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "vocab_size": 151936,
}
QWEN25_7B = {
    "model_type": "qwen2",
    "num_hidden_layers": 28,
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "vocab_size": 152064,
}
LLAMA_405B = {
    "model_type": "llama",
    "num_hidden_layers": 126,
    "hidden_size": 16384,
    "intermediate_size": 53248,
    "num_attention_heads": 128,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
}


def shared_models():
    return json.loads(data_path("models.json").read_text())["models"]
