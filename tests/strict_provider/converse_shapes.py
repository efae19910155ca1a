"""Check a Converse body against botocore's service model.

botocore itself checks types and lower bounds before it sends. It leaves patterns, upper bounds and
enumerations to the server.
"""

import re
from functools import cache

import botocore.session

from .refusals import refuse_if


@cache
def _load_request_shape():
    service = botocore.session.Session().get_service_model("bedrock-runtime")
    return service.shape_for("ConverseStreamRequest")


def check_shape(value, shape=None, path="body"):
    shape = shape or _load_request_shape()
    limits = shape.metadata
    if limits.get("document") or shape.type_name in ("blob", "boolean"):
        return
    size = value if isinstance(value, int | float) else len(value)
    low, high = limits.get("min", size), limits.get("max", size)
    refuse_if(not low <= size <= high, f"{path}: the value or its length is out of range.")
    if shape.type_name == "structure":
        for key, item in value.items():
            refuse_if(key not in shape.members, f"{path}.{key}: Extra inputs are not permitted.")
            check_shape(item, shape.members[key], f"{path}.{key}")
    elif shape.type_name == "list":
        for index, item in enumerate(value):
            check_shape(item, shape.member, f"{path}.{index}")
    elif shape.type_name == "map":
        for key, item in value.items():
            check_shape(key, shape.key, path)
            check_shape(item, shape.value, f"{path}.{key}")
    elif shape.type_name == "string":
        refuse_if(shape.enum and value not in shape.enum, f"{path} must be one of {shape.enum}.")
        pattern = limits.get("pattern")
        refuse_if(pattern and not re.fullmatch(pattern, value), f"{path} must match {pattern}.")
