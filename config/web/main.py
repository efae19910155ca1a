"""The module that Granian loads in each web process."""

import gc
import os
import sys

import django
from django.db import connection
from django.urls import get_resolver
from granian.rsgi import impl

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
django.setup()

from config.web.dispatcher import Dispatcher  # noqa: E402 (it imports models)
from config.web.protocol import CallbackApp  # noqa: E402

get_resolver().check()  # Loads every view now, so that the first request need not wait for it.
gc.freeze()  # The garbage collector then skips everything that is loaded so far.
# A fetch that arrives while a batch is being parsed waits this long for its turn.
sys.setswitchinterval(0.001)
# Granian has no option for this class. With its own threaded one, a stalled body holds a thread.
# With its asyncio one, a cached fetch takes half as much CPU again.
impl.SyncRSGIApp = CallbackApp  # type: ignore[misc]
application = Dispatcher()
application.listener.start(connection.get_connection_params())
