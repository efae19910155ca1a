from tests.support.matrix import PEOPLE, Call

CALLS = [Call("GET /metrics", PEOPLE)]
