def test_a_long_list_is_refused_before_its_items_are_checked(cast):
    body = {"user": "admin", "label": "a", "prefixes": [{}] * 10_001}
    problem = cast.admin.api.post("/tokens", body).json()
    assert (problem["status"], problem["detail"]) == (400, "prefixes: has more than 10,000 items")
