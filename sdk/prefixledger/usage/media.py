"""Audio, image and video tokens, which some models charge more for than text."""

from prefixledger.usage.shapes import Counts
from prefixledger.usage.wire import InputDetails, Media, Modality, Usage

KINDS = ("audio", "image", "video")


def media_of(u: Usage, whole: Counts) -> str:
    """An `Event.media`, in which no part exceeds the count that it belongs to."""
    inputs = u.prompt_tokens_details or u.promptTokensDetails or u.input_tokens_details
    outputs = (
        u.completion_tokens_details or u.candidatesTokensDetails or u.candidates_tokens_details
    )
    if not ((inputs and _by_kind(inputs)) or (outputs and _by_kind(outputs))):
        return ""
    sent, made = _by_kind(inputs), _by_kind(outputs)
    cached = _by_kind(
        inputs.cached_tokens_details
        if isinstance(inputs, InputDetails)
        else u.cacheTokensDetails or u.cache_tokens_details
    )
    fresh = {kind: tokens - cached.get(kind, 0) for kind, tokens in sent.items()}
    return " ".join(
        f"{part}_{kind}={min(counts[kind], most)}"
        for part, counts, most in (
            ("input", fresh, whole.uncached + whole.written),
            ("read", cached, whole.read),
            ("output", made, whole.output),
        )
        for kind in KINDS
        if most and counts.get(kind, 0) > 0
    )


def _by_kind(details: Media | list[Modality] | None) -> dict[str, int]:
    if isinstance(details, list):
        return {
            kind: each.tokenCount or each.token_count or 0
            for each in details
            if (kind := f"{each.modality}".lower()) in KINDS
        }
    if details and (details.audio_tokens or details.image_tokens):
        return {"audio": details.audio_tokens or 0, "image": details.image_tokens or 0}
    return {}
