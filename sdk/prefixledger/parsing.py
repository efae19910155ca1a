"""JSON and YAML text into JSON values, with nothing dropped or reinterpreted on the way."""

import json
from collections import Counter
from functools import cache
from typing import Any

from prefixledger.errors import BadInput
from prefixledger.values import MAX_DEPTH

_TOO_DEEP = f"is nested over {MAX_DEPTH} levels deep"


def parse_json(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise BadInput(f"is not valid JSON: {error.msg}", place) from None
    except RecursionError:
        raise BadInput(_TOO_DEEP) from None
    except BadInput:
        raise
    except ValueError:
        raise BadInput("holds too large a number") from None


def parse_yaml(text: str) -> Any:
    from ruamel.yaml import YAML, YAMLError  # 30 ms that JSON files and agents need not pay.

    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _constructor()
    yaml.max_depth = MAX_DEPTH + 2
    try:
        return yaml.load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise BadInput(f"is not valid YAML: {problem[:200]}", place) from None
    except RecursionError:
        raise BadInput(_TOO_DEEP) from None
    except (ValueError, KeyError, TypeError, AssertionError) as error:
        raise BadInput(f"is not valid YAML: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise BadInput(f"the key {repeated!r} is repeated in one object")
    return mapping


@cache
def _constructor() -> Any:
    from ruamel.yaml.constructor import ConstructorError, SafeConstructor

    class Constructor(SafeConstructor):
        """Keys such as `10`, and dates, stay the text that was written."""

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            for key, _ in node.value:
                if not isinstance(key.value, str):
                    hint = "a key must be text; quote a value that starts with {{"
                    raise ConstructorError(problem=hint, problem_mark=key.start_mark)
                if key.tag != "tag:yaml.org,2002:merge":
                    key.tag = "tag:yaml.org,2002:str"
            return super().construct_mapping(node, deep)

    for tag in ("timestamp", "value"):
        Constructor.add_constructor(f"tag:yaml.org,2002:{tag}", Constructor.construct_scalar)
    return Constructor
