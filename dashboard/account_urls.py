"""The pages of django-allauth that we use, for /accounts/.

The pages that set a first password or reset one are left out. They would let somebody keep
signing in after the identity provider has removed them.
"""

from allauth.account import urls as account
from django.urls import include, path
from django.views.generic import RedirectView

USED_PAGES = {"login", "logout", "inactive", "signup", "change_password"}

urlpatterns = [
    *(page for page in account.urlpatterns if page.name.removeprefix("account_") in USED_PAGES),
    path("password/set/", RedirectView.as_view(url="/"), name="account_set_password"),
    path("3rdparty/", include("allauth.socialaccount.urls")),
    path("", include("allauth.socialaccount.providers.openid_connect.urls")),
]
