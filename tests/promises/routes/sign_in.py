from tests.support.matrix import EVERYONE, NOBODY, PEOPLE, Call

SIGN_UP = {"username": "new", "password1": "a long password", "password2": "a long password"}

CALLS = [
    Call("GET /", EVERYONE),
    Call("GET /accounts/login/", EVERYONE),
    Call("GET /accounts/logout/", EVERYONE),
    Call("GET /accounts/inactive/", EVERYONE),
    Call("POST /accounts/signup/", NOBODY, SIGN_UP),
    Call("GET /accounts/password/change/", PEOPLE),
    Call("POST /accounts/password/set/", NOBODY, SIGN_UP),
    Call("GET /accounts/3rdparty/", PEOPLE),
    Call("GET /accounts/3rdparty/login/cancelled/", EVERYONE),
    Call("GET /accounts/3rdparty/login/error/", NOBODY),
    Call("POST /accounts/3rdparty/signup/", NOBODY, SIGN_UP),
    # No provider is set here. tests/registry/accounts/test_sign_in.py sets one.
    Call("GET /accounts/oidc/sso/login/", NOBODY),
    Call("GET /accounts/oidc/sso/login/callback/", NOBODY),
    Call("POST /accounts/oidc/sso/logout/", NOBODY),
    Call("GET /accounts/oidc/sso/logout/callback/", EVERYONE),
    Call("POST /accounts/oidc/sso/logout/backchannel/", NOBODY),
]
