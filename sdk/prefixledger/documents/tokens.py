"""Local token counts. They are estimates: providers add framing and have their own tokenizers."""

from functools import cache
from threading import Thread
from typing import Any

_SAMPLED_ABOVE = 2**18  # Characters, or some 60,000 tokens in one block.
_WINDOWS, _WINDOW = 32, 2**12


def count_tokens(text: str) -> int:
    """Count the o200k tokens in `text`. A very long text is estimated from samples."""
    if len(text) <= _SAMPLED_ABOVE:
        return _count_exactly(text)
    starts = (len(text) * number // _WINDOWS for number in range(_WINDOWS))
    sample = "".join(text[start : start + _WINDOW] for start in starts)
    return round(_count_exactly(sample) * len(text) / len(sample))


def warm_up_tokenizer() -> None:
    """Build the merge table, which takes 150 ms, while this thread does something else."""
    # Only a rare word needs the table, and only the batch method lets go of the GIL.
    Thread(target=_load_tokenizer().encode_batch, args=(["xqzjk"],)).start()


def _count_exactly(text: str) -> int:
    # A request may hold a lone surrogate, which the tokenizer refuses.
    return len(_load_tokenizer().encode_ordinary(text.encode(errors="replace").decode()))


@cache
def _load_tokenizer() -> Any:
    from splintr import Tokenizer  # Loading the vocabulary takes 50 ms, and agents never count.

    return Tokenizer.from_pretrained("o200k_base")
