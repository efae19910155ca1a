"""An ordinary agent for an imaginary shop. The clock in its system text breaks the cache."""

from datetime import UTC, datetime

import anthropic

PRICES = "".join(f"Tea number {n} costs ${4 + n % 9} for 100 grams.\n" for n in range(1, 201))

claude = anthropic.Anthropic()
for number in (12, 57, 140):
    text = f"The time is {datetime.now(UTC).isoformat()}.\nYou sell tea.\n{PRICES}"
    reply = claude.messages.create(
        model="claude-sonnet-4-6",
        max_tokens=100,
        system=[{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}],
        messages=[{"role": "user", "content": f"What does tea number {number} cost?"}],
    )
    print(*(block.text for block in reply.content if block.type == "text"))
