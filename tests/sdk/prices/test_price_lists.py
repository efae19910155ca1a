import dataclasses
import json

import pytest
from genai_prices.types import ModelPrice

from prefixledger.errors import BadInput
from prefixledger.prices.price_lists import MAX_BYTES, get_bundled_list, parse_price_list
from tests.support.price_lists import make_price_list


def as_published(value):
    if isinstance(value, ModelPrice) or dataclasses.is_dataclass(value):
        fields = vars(value).items()
        return {k.rstrip("_"): v for k, v in fields if v is not None and k != "extractors"}
    return str(value)


def test_the_whole_bundled_list_is_read_back_from_its_data_file():
    bundled = get_bundled_list()
    loaded = parse_price_list(json.dumps(bundled.providers, default=as_published).encode())
    assert loaded.as_of == bundled.as_of
    assert loaded.models == bundled.models


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"match": {"or": [{"regex": "("}]}}, "pattern is not valid"),
        ({"prices": []}, "has no prices"),
        ({"prices": {"input_mtok": {"base": 1, "tiers": [{"start": 9, "price": -1}]}}}, "a rate"),
        ({"price_variants": [{"when": {"speed": "fast"}, "prices": {"x_mtok": 1e9}}]}, "a rate"),
    ],
)
def test_a_bad_model_is_named(change, reason):
    data = make_price_list()
    data["providers"][0]["models"][0] |= change
    with pytest.raises(BadInput, match=f"claude-next.*{reason}"):
        parse_price_list(json.dumps(data).encode())


@pytest.mark.parametrize("content", [b"", b"<html>", b"\xff\xfe[]", b"[" * 9999, b"null"])
def test_what_is_not_a_list_is_refused(content):
    with pytest.raises(BadInput, match="not the data"):
        parse_price_list(content)


def test_a_list_past_the_limit_is_refused():
    with pytest.raises(BadInput, match="at most 16 MB"):
        parse_price_list(b" " * (MAX_BYTES + 1))
