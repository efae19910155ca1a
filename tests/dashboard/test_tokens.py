from django.urls import reverse

from tests.registry.fetch.test_expired_tokens import expired


def test_an_expired_token_can_be_revoked_from_the_list(cast, signed_in):
    address = reverse("admin:token_revoke", args=[expired().token.pk])
    browser = signed_in(cast.admin)
    assert address in browser.get("/admin/tokens/").text
    browser.post(address)
    assert address not in browser.get("/admin/tokens/").text
