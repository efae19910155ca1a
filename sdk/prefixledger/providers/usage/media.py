"""Audio, image and video tokens, which some models charge more for than text."""

from prefixledger.providers.usage import schemas
from prefixledger.providers.usage.counts import TokenCounts

KINDS = ("audio", "image", "video")


def read_media(u: schemas.ProviderUsage, whole: TokenCounts) -> str:
    """Return the value of `UsageEvent.media`. No part exceeds the count that it belongs to."""
    inputs = u.prompt_tokens_details or u.promptTokensDetails or u.input_tokens_details
    outputs = (
        u.completion_tokens_details or u.candidatesTokensDetails or u.candidates_tokens_details
    )
    if not ((inputs and _count_by_kind(inputs)) or (outputs and _count_by_kind(outputs))):
        return ""
    sent, made = _count_by_kind(inputs), _count_by_kind(outputs)
    cached = _count_by_kind(
        inputs.cached_tokens_details
        if isinstance(inputs, schemas.InputDetails)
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


def _count_by_kind(
    details: schemas.MediaDetails | list[schemas.ModalityCount] | None,
) -> dict[str, int]:
    if isinstance(details, list):
        return {
            kind: each.tokenCount or each.token_count or 0
            for each in details
            if (kind := f"{each.modality}".lower()) in KINDS
        }
    if details and (details.audio_tokens or details.image_tokens):
        return {"audio": details.audio_tokens or 0, "image": details.image_tokens or 0}
    return {}
