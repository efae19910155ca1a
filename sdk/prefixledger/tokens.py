"""Local token counts. They are estimates: providers add framing and have their own tokenizers."""

from functools import cache
from typing import Any


@cache
def _tokenizer() -> Any:
    from splintr import Tokenizer  # Loading the vocabulary takes 50 ms, and agents never count.

    return Tokenizer.from_pretrained("o200k_base")


def count(text: str) -> int:
    """The number of o200k tokens in `text`, where special tokens are plain text."""
    # A logged request may hold a lone surrogate, which the tokenizer refuses.
    return len(_tokenizer().encode_ordinary(text.encode(errors="replace").decode()))
