"""The registry's tables."""

from registry.models.accounts import Team, Token, User
from registry.models.audit import AuditEntry
from registry.models.changes import Change, Review, Rollout
from registry.models.notifications import Backoff, Delivery, Destination
from registry.models.ownership import Fragment, Grant, Handover, Owned, Prefix
from registry.models.releases import Environment, Release
from registry.models.rollout_jobs import RolloutJob, RolloutStep
from registry.models.versions import FragmentVersion, Version

__all__ = [
    "AuditEntry",
    "Backoff",
    "Change",
    "Delivery",
    "Destination",
    "Environment",
    "Fragment",
    "FragmentVersion",
    "Grant",
    "Handover",
    "Owned",
    "Prefix",
    "Release",
    "Review",
    "Rollout",
    "RolloutJob",
    "RolloutStep",
    "Team",
    "Token",
    "User",
    "Version",
]
