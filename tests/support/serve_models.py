"""Runs in an environment of its own; docs/reviews.md lists the packages.

`embeddings PORT` serves all-MiniLM-L6-v2 as an OpenAI-compatible server does.
`convert FILE` writes SmolLM2-135M-Instruct in llama.cpp's format.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (it teaches numpy the weights' bfloat16)
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer, Truncation

EMBEDDER = "Xenova/all-MiniLM-L6-v2"
CHATTER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def embeddings(port):
    recipe = Tokenizer.from_file(hf_hub_download(EMBEDDER, "tokenizer.json"))
    recipe.padding, recipe.truncation = None, Truncation(max_length=256)
    tokenizer = recipe.compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    network = onnxruntime.InferenceSession(hf_hub_download(EMBEDDER, "onnx/model_quantized.onnx"), options)

    def vector_of(text):
        ids = np.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return network.run(None, inputs)[0][0].mean(axis=0).tolist()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer({})

        def do_POST(self):
            texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            self.answer(
                {"data": [{"index": at, "embedding": vector_of(one)} for at, one in enumerate(texts)]}
            )

        def answer(self, value):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(value).encode())

    HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()


def convert(file):
    config, tokenizer, chat = (
        json.loads(Path(hf_hub_download(CHATTER, name)).read_text())
        for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(f"{file}.part", "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    _add_tokenizer(writer, config, tokenizer)
    writer.add_chat_template(chat["chat_template"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in load_file(hf_hub_download(CHATTER, "model.safetensors")).items():
        weights = stored.astype(np.float32 if stored.ndim == 1 else np.float16)
        # llama.cpp rotates neighbouring rows of a head, where the original pairs its two halves.
        if count := heads.get(name.split(".")[-2]):
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    Path(f"{file}.part").rename(file)


def _add_tokenizer(writer, config, tokenizer):
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if one in special else gguf.TokenType.NORMAL for one in tokens]
    )
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


if __name__ == "__main__":
    {"embeddings": embeddings, "convert": convert}[sys.argv[1]](sys.argv[2])
