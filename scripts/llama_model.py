"""Write granite-4.0-350m as a GGUF file, for trying segue against a real `llama-server`.

    python scripts/llama_model.py        # prints the file's path; does nothing if it is there

The model (Apache-2.0, by IBM) is downloaded by name, and written with 8-bit weights and its own chat template. It
calls tools, but its judgement is poor, and it may not stop writing unless it is given a limit.
"""

import json
import os
from pathlib import Path

REPOSITORY = "ibm-granite/granite-4.0-350m"
FILES = ("config.json", "tokenizer.json", "chat_template.jinja", "model.safetensors")
TARGET = Path(__file__).resolve().parents[1] / ".cache" / "models" / "granite-4.0-350m.gguf"


def build(target: Path = TARGET) -> Path:
    if target.exists():
        return target
    import gguf
    from huggingface_hub import hf_hub_download

    config, tokenizer, template, weights = (Path(hf_hub_download(REPOSITORY, name)) for name in FILES)
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = target.with_suffix(f".{os.getpid()}.part")
    # Its config names a hybrid architecture, but this size has neither Mamba layers nor experts.
    writer = gguf.GGUFWriter(unfinished, "granite")
    shape = json.loads(config.read_bytes())
    add_shape(writer, shape)
    add_tokenizer(writer, json.loads(tokenizer.read_bytes()), shape)
    writer.add_chat_template(template.read_text("utf-8"))
    add_weights(writer, weights, shape)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return unfinished.replace(target)


def add_shape(writer, shape):
    writer.add_name(TARGET.stem)
    writer.add_context_length(shape["max_position_embeddings"])
    writer.add_embedding_length(shape["hidden_size"])
    writer.add_feed_forward_length(shape["shared_intermediate_size"])
    writer.add_block_count(shape["num_hidden_layers"])
    writer.add_head_count(shape["num_attention_heads"])
    writer.add_head_count_kv(shape["num_key_value_heads"])
    writer.add_rope_freq_base(shape["rope_theta"])
    writer.add_layer_norm_rms_eps(shape["rms_norm_eps"])
    writer.add_attention_scale(shape["attention_multiplier"])
    writer.add_embedding_scale(shape["embedding_multiplier"])
    writer.add_residual_scale(shape["residual_multiplier"])
    writer.add_logit_scale(shape["logits_scaling"])


def add_tokenizer(writer, tokenizer, shape):
    from gguf import TokenType

    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    # A control token is left out of the reply's text, where the server has to find <tool_call>.
    added = {
        token["content"]: TokenType.CONTROL if token["special"] else TokenType.USER_DEFINED
        for token in tokenizer["added_tokens"]
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list(tokens)
    writer.add_token_types([added.get(token, TokenType.NORMAL) for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(shape["bos_token_id"])
    writer.add_eos_token_id(shape["eos_token_id"])
    writer.add_add_bos_token(False)


def add_weights(writer, weights, shape):
    import gguf

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GRANITE, shape["num_hidden_layers"])
    for name, values in as_llama_tensors(weights, shape):
        ours = names.get_name(name, try_suffixes=(".weight",))
        if values.ndim == 1:
            writer.add_tensor(ours, values)
        else:
            eight_bits = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(ours, gguf.quants.quantize(values, eight_bits), raw_dtype=eight_bits)


def as_llama_tensors(weights, shape):
    import numpy as np
    import safetensors

    heads = {"q_proj": shape["num_attention_heads"], "k_proj": shape["num_key_value_heads"]}
    for name, tensor in sorted(safetensors.deserialize(weights.read_bytes())):
        # numpy has no bfloat16, which is the upper half of a float32.
        values = (np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16).view(np.float32)
        values = values.reshape(tensor["shape"])
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring pairs of a head's rows, where these weights pair its two halves.
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        if "shared_mlp.input_linear" in name:
            for part, half in zip(("mlp.gate_proj", "mlp.up_proj"), np.split(values, 2), strict=True):
                yield name.replace("shared_mlp.input_linear", part), half
        else:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), values


if __name__ == "__main__":
    print(build())
