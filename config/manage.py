"""`prefixledger-server`: Django's commands, with the private database running if it is needed."""

import os
import sys
from contextlib import ExitStack

from django.core.management import execute_from_command_line

from config.cluster import Cluster, ClusterError
from config.home import Home


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    try:
        with ExitStack() as stack:
            if not os.environ.get("DATABASE_URL"):
                os.environ["DATABASE_URL"] = stack.enter_context(Cluster(Home.from_env()).running())
            execute_from_command_line()
    except ClusterError as error:
        sys.exit(str(error))
