import pytest
from django.test import Client

from tests.dashboard import scene


@pytest.fixture
def pages(cast):
    return scene.build(cast)


@pytest.fixture
def signed_in():
    def client_of(person):
        client = Client()
        client.force_login(person.user)
        return client

    return client_of
