"""Generation in llama.cpp, timed by its own llama-bench."""

import json
import statistics
import subprocess
import tempfile
from pathlib import Path

import torch
from peer_gpt2 import HEAD_FEATURES, Gpt2


class Llama:
    """Keeps the model as a GGUF file in float, with no tokenizer."""

    def __init__(self, model: Gpt2) -> None:
        import gguf  # a machine that times only the GPU doesn't need it

        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "gpt2.gguf")
        vocabulary, width = model.token_embd.weight.shape
        writer = gguf.GGUFWriter(self.path, "gpt2")
        writer.add_tokenizer_model("none")
        writer.add_vocab_size(vocabulary)
        writer.add_context_length(model.position_embd.num_embeddings)
        writer.add_embedding_length(width)
        writer.add_feed_forward_length(4 * width)
        writer.add_block_count(len(model.blk))
        writer.add_head_count(width // HEAD_FEATURES)
        writer.add_layer_norm_eps(model.output_norm.eps)
        for name, weight in model.named_parameters():
            writer.add_tensor(name, weight.detach().numpy())
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    def milliseconds(self) -> float:
        """Of 64 tokens. It feeds random ones rather than choosing, and keeps its cache in float16, its default."""
        flags = f"--n-prompt 0 --n-gen 64 --repetitions 7 --threads {torch.get_num_threads()} --output json"
        command = ["llama-bench", "--model", str(self.path), *flags.split()]
        (result,) = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        return float(statistics.median(result["samples_ns"])) / 1e6
