"""Where Redis is, how to reach it directly and through Celery, and how to speak of it without its password."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self
from urllib.parse import parse_qs, unquote, urlsplit

import kombu.exceptions
import redis
from celery import Celery
from redis.backoff import NoBackoff
from redis.retry import Retry

from sipts.errors import SiptsError
from sipts_store import Outage

TASK, SHARED_QUEUE = "sipts.evaluate", "sipts"
TIMEOUT = 5.0
READ_BYTES = 256 << 10
TLS_OPTIONS = {"ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs"}
CERTIFICATE_CHECKS = ["required"], ["optional"], ["none"]
MAX_CONNECTIONS = 1 << 16
"""Threads bound them, as each holds at most one. Past its own limit of 100, redis-py fails and does not wait."""


class Broker:
    """It connects when first used, and may be shared among threads."""

    def __init__(self, url: str, timeout: float = TIMEOUT) -> None:
        url = _checked(url)
        parts = urlsplit(url)
        self.location = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        """Fit to show: it holds no password."""
        self._password = unquote(parts.password or "")
        # Callers decide when to try again. A retry in the client could repeat a command that had landed.
        self.redis = redis.Redis.from_url(
            url,
            socket_timeout=timeout,
            socket_connect_timeout=timeout,
            retry=Retry(NoBackoff(), 0),
            socket_read_size=READ_BYTES,
            max_connections=MAX_CONNECTIONS,
        )
        self.celery = _celery(url, timeout)

    @contextmanager
    def errors_as_outages(self) -> Iterator[None]:
        """Turn whatever goes wrong with Redis into an Outage."""
        try:
            yield
        except (redis.RedisError, kombu.exceptions.KombuError, OSError) as error:
            cause = str(error).replace(self._password, "***") if self._password else str(error)
            if "unknown command" in str(error):
                cause = "sipts needs Redis 7 or later"
            elif "maxmemory" in str(error):  # A pipeline's error quotes its commands.
                cause = "it has reached its maxmemory"
            raise Outage(f"The broker at {self.location} is unavailable: {cause}") from None

    @contextmanager
    def batch_sender(self) -> Iterator[Callable[[str, str, tuple[Any, ...]], None]]:
        """Gives `send(queue, id, arguments)`. The tasks leave together, in one round trip.

        They follow version 2 of Celery's message protocol. Its `send_task` would spend more on routing and declaring
        than all the rest costs.
        """
        with self.celery.producer_or_acquire() as producer, producer.batch():

            def send(queue: str, id: str, arguments: tuple[Any, ...]) -> None:
                headers = {"lang": "py", "task": TASK, "id": id, "root_id": id, "ignore_result": True}
                headers |= {"argsrepr": repr(arguments), "kwargsrepr": "{}"}
                body: Any = arguments, {}, None
                producer.publish(body, routing_key=queue, serializer="json", headers=headers, correlation_id=id)

            yield send

    def queued(self, workers: Iterable[str]) -> int:
        """How many tasks wait in the shared queue and in these workers' own."""
        with self.errors_as_outages(), self.redis.pipeline() as lengths:
            for queue in (SHARED_QUEUE, *map(own_queue, workers)):
                lengths.llen(queue)
            return sum(lengths.execute())

    def close(self) -> None:
        self.celery.close()
        self.redis.connection_pool.disconnect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def own_queue(worker: str) -> str:
    """Each worker also listens here, so that a job can steer clear of the workers that refuse it."""
    return f"{SHARED_QUEUE}.{worker}"


def _checked(url: str) -> str:
    """Refuse what redis-py and Celery would read differently, or would quote in an error with the password in it."""
    try:
        parts = urlsplit(url)
        sound = parts.hostname and parts.port != 0 and (parts.path.removeprefix("/") or "0").isdecimal()
    except ValueError:
        sound = False
    if not sound or parts.scheme not in ("redis", "rediss") or "@" in parts.query or set("#;") & set(url):
        raise SiptsError(
            "SIPTS_BROKER_URL is not a URL such as redis://:password@host:6379/0 (percent-encode the password)"
        )
    options = parse_qs(parts.query, keep_blank_values=True)
    if set(options) - (TLS_OPTIONS if parts.scheme == "rediss" else set()):
        raise SiptsError(f"SIPTS_BROKER_URL takes options only with rediss://, and only {sorted(TLS_OPTIONS)}")
    if options.get("ssl_cert_reqs", ["required"]) not in CERTIFICATE_CHECKS:  # To Celery, a blank one means none.
        raise SiptsError("In SIPTS_BROKER_URL, ssl_cert_reqs must be required, optional or none")
    if parts.scheme == "rediss" and "ssl_cert_reqs" not in options:  # Left alone, Celery checks no certificate.
        return parts._replace(query=f"{parts.query}&ssl_cert_reqs=required".lstrip("&")).geturl()
    return url


def _celery(url: str, timeout: float) -> Celery:
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND", "LOADER", "CONFIG_MODULE"):
        os.environ.pop(f"CELERY_{name}", None)  # Meant for another application, they would override any setting.
    app = Celery("sipts", set_as_current=False, fixups=[])  # Its fix-ups load the environment's Django project.
    app.conf.update(
        broker_url=url,
        accept_content=["json"],
        task_default_queue=SHARED_QUEUE,
        task_ignore_result=True,
        # Lost tasks are found and sent again by their job, so nothing below it retries or redelivers.
        broker_transport_options={
            "ack_emulation": False,
            "max_retries": 0,
            "priority_steps": [0],
            "socket_timeout": timeout,
            "socket_connect_timeout": timeout,
            "health_check_interval": 2,
        },
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        # One task waits behind each that runs, which hides the round trip and hoards little.
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        # It applies only to late acknowledgements, which these tasks don't use. Unset, it warns at each outage.
        worker_cancel_long_running_tasks_on_connection_loss=True,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
    )
    return app
