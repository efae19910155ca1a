from uuid import uuid4

from hypothesis import given
from hypothesis import strategies as st

from prefixledger.client import pairing as pairing_module
from prefixledger.client.pairing import CallPairing, Sighting

# The id on the wire, and the id that `record` finds. All the calls have the same counts.
IDS = {
    "same": lambda number: (f"msg_{number}", f"msg_{number}"),
    "none": lambda number: (None, None),
    "only in a header": lambda number: (f"request-{number}", None),
    "made up": lambda number: (f"msg_{number}", f"chatcmpl-{uuid4()}"),
}


def count_calls(sightings):
    pairing = CallPairing()
    return len({pairing.choose_id(sighting) for sighting in sightings})


@given(st.sampled_from(list(IDS)), st.lists(st.booleans(), max_size=12), st.data())
def test_each_call_counts_once_however_late_the_wire_is_read(kind, are_recorded, data):
    wire, by_hand = [], []
    for number, is_recorded in enumerate(are_recorded):
        sent, recorded = IDS[kind](number)
        wire.append(Sighting(False, sent, number, "m", (9, 0, 2)))
        by_hand += [Sighting(True, recorded, number + 0.5, "m", (9, 0, 2))] * is_recorded
    turns = data.draw(st.permutations([wire] * len(wire) + [by_hand] * len(by_hand)))

    assert count_calls([source.pop(0) for source in turns]) == len(are_recorded)


def test_different_calls_are_not_paired():
    wire = Sighting(False, "msg_1", 100, "m", (9, 0, 2))
    recorded = Sighting(True, None, 101, "m", (9, 0, 2))
    changes = [("id", "msg_2"), ("time", 99), ("time", 4000), ("model", "x"), ("tokens", (9, 4, 2))]
    assert count_calls([wire, recorded]) == 1
    for name, value in changes:
        assert count_calls([wire, recorded._replace(**{name: value})]) == 2


def test_only_the_latest_calls_are_remembered(monkeypatch):
    monkeypatch.setattr(pairing_module, "MAX_UNPAIRED", 3)
    pairing = CallPairing()
    for tokens in range(10):
        pairing.choose_id(Sighting(False, f"msg_{tokens}", 0, "m", (tokens, 0, 2)))

    assert pairing.choose_id(Sighting(True, None, 1, "m", (9, 0, 2))) == "msg_9"
    assert pairing.choose_id(Sighting(True, None, 1, "m", (0, 0, 2))) != "msg_0"
