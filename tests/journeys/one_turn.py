"""One user turn of an agent that keeps nothing between turns but its history, in a file."""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path

import prefixledger
from tests.strict_provider import turns

url, api, model, name, file, day, question = sys.argv[1:]
history = [*json.loads(Path(file).read_text()), turns.user_message(api, question)]
sdk = turns.make_client(api, url)
with prefixledger.Client() as ledger:
    while True:
        values = {"shop": "Tea Corner", "day": day, "now": datetime.now(UTC)}
        request = ledger.get(name, conversation="c1").build(api, history, values, model=model)
        response = turns.send(api, sdk, request)
        ledger.record(request, response)
        results = turns.tool_results(api, response)
        history += [*turns.reply_messages(api, response), *results]
        if not results:
            break
    assert ledger.flush()
    assert ledger.dropped == ledger.dropped_reasoning == 0
Path(file).write_text(turns.to_json(history))
