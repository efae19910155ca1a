"""Writes a one-layer model that only ever says "ok", from nothing that has to be downloaded.

llama-server's tokenizer, prefix cache and usage reports work on it as on any other model.
"""

START, END = "<|im_start|>", "<|im_end|>"
WIDTH = 32
WORDS = 30_000
# Hosted providers put tools ahead of system and messages, so this template does too.
TEMPLATE = (
    "{% macro turn(role, text) %}<|im_start|>{{ role }}\n{{ text }}<|im_end|>{% endmacro %}"
    "{% for tool in tools or [] %}{{ turn('tool_definition', tool | tojson) }}{% endfor %}"
    "{% for message in messages %}{{ turn(message.role, message.content) }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def vocabulary():
    """o200k's commonest pieces, so that counts come out near a hosted model's."""
    from gguf import TokenType
    from splintr import Tokenizer

    o200k = Tokenizer.from_pretrained("o200k_base")
    pieces = (bytes(o200k.decode_bytes([rank])) for rank in range(WORDS))
    return {
        "<unk>": TokenType.UNKNOWN,
        START: TokenType.CONTROL,
        END: TokenType.CONTROL,
        **{f"<0x{byte:02X}>": TokenType.BYTE for byte in range(256)},
        **{
            piece.decode().replace(" ", "\N{LOWER ONE EIGHTH BLOCK}"): TokenType.NORMAL
            for piece in pieces
            if piece.isascii() and piece.decode().isprintable()
        },
    }


def weights(tokens):
    import numpy as np

    says_ok = np.outer([token == "ok" for token in tokens], np.ones(WIDTH))
    layer = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
    norms = ["blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"]
    tensors = {"token_embd": np.ones_like(says_ok), "output": says_ok}
    tensors |= {f"blk.0.{name}": np.zeros((WIDTH, WIDTH)) for name in layer}
    tensors |= dict.fromkeys(norms, np.ones(WIDTH))
    return {f"{name}.weight": tensor.astype(np.float32) for name, tensor in tensors.items()}


def write(path):
    from gguf import GGUFWriter

    kinds = vocabulary()
    tokens = list(kinds)
    metadata = {
        "block_count": 1,
        "head_count": 1,
        "context_length": 32_768,
        "embedding_length": WIDTH,
        "feed_forward_length": WIDTH,
        "layer_norm_rms_eps": 1e-5,
        "tokenizer_model": "llama",
        "token_list": tokens,
        "token_types": list(kinds.values()),
        "token_scores": [-float(rank) for rank in range(len(tokens))],
        "bos_token_id": tokens.index(START),
        "eos_token_id": tokens.index(END),
        "add_bos_token": False,
        "add_space_prefix": False,
        "chat_template": TEMPLATE,
    }
    file = GGUFWriter(path, "llama")
    for key, value in metadata.items():
        getattr(file, f"add_{key}")(value)
    for name, tensor in weights(tokens).items():
        file.add_tensor(name, tensor)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
