"""Small, made-up price lists in the format of genai-prices' data file."""

from prefixledger.prices.price_lists import get_bundled_list


def make_price_list(as_of=None, **prices):
    """A list of Anthropic's models, given as their ids with `_` for `-` and their input rates."""
    models = [
        {
            "id": name.replace("_", "-"),
            "match": {"equals": name.replace("_", "-")},
            "price_comments": f"Released {as_of or get_bundled_list().as_of}.",
            "prices": {"input_mtok": rate, "output_mtok": 10},
        }
        for name, rate in (prices or {"claude_next": 7}).items()
    ]
    maker = {"id": "anthropic", "name": "Anthropic", "api_pattern": "anthropic"}
    return {
        "units": {},
        "providers": [maker | {"model_match": {"contains": "claude"}, "models": models}],
    }
