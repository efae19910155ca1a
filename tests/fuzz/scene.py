"""One of everything that a request can name, made over REST."""

import itertools
import uuid

from tests.support import rest

NUMBERS = itertools.count()


def unused_name():
    return f"fuzz-{next(NUMBERS)}"


class Scene:
    """A prefix, fragment, team and account that share a name."""

    def __init__(self, admin, editor):
        self.admin, self.editor, self.name = admin, editor, unused_name()
        self.post("users", username=self.name)
        self.ids = {}
        for kind in ("prefixes", "fragments"):
            self.post(kind, name=self.name, owner=self.name)
            self.ids[kind] = self.post(f"{kind}/{self.name}/grants", user="editor", role="editor")
        self.release_history()
        self.add_the_rest()

    def post(self, path, api=None, **body):
        answer = rest.ok((api or self.admin).post(path, json=body))
        return answer.get("rollout") if path == "rollouts" else answer

    def document(self, text, **more):
        system = [{"name": "persona", "text": text}, {"include": f"{self.name}@1"}]
        return {"model": "claude-sonnet-4-6", "system": system, **more}

    def propose(self, document, environment="production", **more):
        version = rest.save(self.editor, self.name, document)
        proposal = {"version": version, "environment": environment, "reason": "Try it"}
        return self.post("changes", self.editor, **proposal, **more)

    def release(self, *proposal, **more):
        change = self.propose(*proposal, **more)["id"]
        return self.post(f"changes/{change}/release", override="No reviewer")

    def release_history(self):
        for text in ("Old terms.", "New terms."):
            self.post(f"fragments/{self.name}/versions", text=text, message="Terms")
        self.old = self.release(self.document("One."))["version"]
        self.stale = self.propose(self.document("One.", tail="Bye."))
        self.live = self.release(self.document("Two."))["version"]
        self.release(self.document("One."), "staging")
        self.canary = self.release(self.document("Two."), "staging", canary=10)
        self.ids["changes"] = self.propose(self.document("Three."))
        self.post(f"changes/{self.ids['changes']['id']}/approve")
        self.ids["rollouts"] = self.post("rollouts", self.editor, fragment=self.name, reason="New")

    def add_the_rest(self):
        self.events = rest.events(self.live, self.name, 3)
        self.upload = str(uuid.uuid4())
        sent = self.admin.post("usage", json=self.events, params={"upload": self.upload})
        self.batch = rest.ok(sent)["batch"]
        email = {"channel": "email", "address": "team@example.com", "prefix": self.name}
        for kind, body in {
            "tokens": {"user": self.name},
            "mappings": {"kind": "caller", "value": self.name, "prefix": self.name},
            "prices": {"model": self.name, "since": "2026-01-01", "input": "1", "output": "2"},
            "destinations": {"name": self.name, **email},
        }.items():
            self.ids[kind] = self.post(kind, **body)
        self.ids["deliveries"] = self.post(f"destinations/{self.ids['destinations']['id']}/test")

    def values(self, path):
        """For each parameter or field of that operation, values that its view accepts."""
        kind, last = path.split("/")[3], path.rpartition("/")[2]
        is_period = "/usage/tokens/" in path
        kind = "tokens" if is_period else kind
        row = self.stale if last == "rebase" else self.ids.get(kind, {"id": self.live})
        staged = "/canary/" in path or path.endswith("/changes")
        end = "2100-01-01T00:00:00Z" if is_period else None
        return {
            **{key: [self.name] for key in ("name", "user", "owner", "team", "prefix", "fragment")},
            "id": [row["id"]],
            "batch": [self.batch],
            "upload": [self.upload],
            "week": ["current", "last", "current.csv", "current.md", "current.html"],
            "environment": ["staging" if staged else "production"],
            "number": [2],
            "version": [self.ids["changes"]["version"]],
            "base": [self.live],
            "expected": [self.canary["id"] if staged else None],
            "from": [self.old if last == "diff" else "2026-01-01T00:00:00Z"],
            "to": [self.old if last in ("diff", "rollback") else end],
            "document": [self.document(unused_name())],
            "role": ["member"] if kind == "users" else ["viewer", "editor", "owner"],
            "model": ["claude-sonnet-4-6", "gpt-5.6", "gemini-3.5-flash"],
            "by": ["prefix,release,model", "team,version,environment,caller", "month,day,hour"],
            "channel": ["email", "slack", "webhook"],
            "events": [["release", "watch"]],
            "members": [[self.name]],
            "prefixes": [[self.name]],
            "environments": [["production"]],
            "email": ["team@example.com"],
            "canary": [5, 100],
            "percent": [50, 100],
            **{key: ["1.5"] for key in ("input", "output", "read", "write", "write_long")},
            **{key: [None] for key in ("cursor", "revision", "section", "expires_at")},
        }
