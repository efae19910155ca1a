import weakref
from typing import Any

from django.db import connection as database
from kombu.transport import pgmq
from pgmq import PGMQueue
from psycopg_pool import ConnectionPool


class DatabaseChannel(pgmq.Channel):
    def _new_queue(self, queue: str, **options: Any) -> None:
        """Skip a queue that exists. Creating it again would wait for each worker's long poll."""
        if not self._has_queue(queue):
            super()._new_queue(queue, **options)


class DatabaseTransport(pgmq.Transport):
    """kombu's PostgreSQL transport, on the application's own database.

    The stock one rebuilds the address without `sslmode` or quoting, so it gets a pool of ours.
    """

    Channel = DatabaseChannel

    def _create_pgmq_client(self) -> PGMQueue:
        address = database.get_connection_params()
        del address["context"], address["cursor_factory"]  # Django's would leave JSON undecoded.
        pool = ConnectionPool(
            kwargs=address,
            min_size=1,
            timeout=2,
            reconnect_timeout=2,
            check=ConnectionPool.check_connection,
            open=True,
        )
        client = PGMQueue(pool=pool, init_extension=False)
        weakref.finalize(client, pool.close)  # An open pool holds up the process's exit.
        return client
