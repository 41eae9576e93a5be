"""The queues between the stages, and all the keys that corater keeps in Redis.

corater:queue:RELEASE:STAGE    list    Celery messages, each a live `Batch`
corater:queue:RELEASE:STAGE/1  list    the same for bulk batches, taken only when no live one waits
corater:reports                list    batches on their way back to the coordinator
corater:model:VERSION          string  a model file
corater:heartbeats             hash    each worker's latest `Heartbeat`
corater:ledger                 string  the id of the ledger that these queues serve
corater:submissions            stream  incoming essays
corater:results                stream  outgoing outcomes and rejections
corater:published              string  the last revision on that stream
_kombu.binding.*               set     Celery's record of the queues

Each release has its own queues, so a worker of another release takes no work.
Losing any key costs only a delay, except for submissions that the coordinator has not yet read.
"""

import json
from typing import Any

from celery import Celery
from kombu import serialization

from corater.release import RELEASE
from corater.schema.stage import Stage
from corater_services.messaging.batch import Batch
from corater_services.messaging.redis_url import RedisAddress

REPORTS_KEY = "corater:reports"
LEDGER_KEY = "corater:ledger"
SUBMISSIONS_KEY = "corater:submissions"
RESULTS_KEY = "corater:results"
PUBLISHED_REVISION_KEY = "corater:published"
QUEUE_KEY_PATTERN = "corater:queue:*"
_SERIALIZER_NAME = "corater"
_LIVE_PRIORITY, _BULK_PRIORITY = 0, 1


def format_model_key(version: str) -> str:
    """Return the key that holds the file of the model `version`."""
    return f"corater:model:{version}"


def format_queue_key(stage: Stage, *, live: bool = True) -> str:
    """Return the key of this release's queue for `stage`: the `live` one, or else the bulk one."""
    return f"corater:queue:{RELEASE}:{stage}" + ("" if live else f"/{_BULK_PRIORITY}")


def format_task_name(stage: Stage) -> str:
    """Return the name of the Celery task that runs `stage`."""
    return f"corater.{stage}"


def parse_batch_id(message: bytes) -> str:
    """Return the id of the batch in `message`, a Celery message as a queue stores it."""
    return str(json.loads(message)["headers"]["id"])


class Broker:
    """A Redis client and a Celery app for the same server. Only one thread may call `send`."""

    def __init__(self, address: RedisAddress) -> None:
        """Prepare connections to `address`, which open on first use."""
        self.redis = address.create_client()
        self.celery = _create_celery_app(address)
        self._producer: Any = None

    def send(self, batch: Batch) -> None:
        """Enqueue `batch` for its next stage, or for the coordinator if it has none."""
        message = batch.__pydantic_serializer__.to_json(batch)
        if (stage := batch.get_next_stage()) is None:
            self.redis.rpush(REPORTS_KEY, message)
            return
        self._producer = self._producer or self.celery.amqp.Producer(
            self.celery.connection_for_write(), auto_declare=False
        )
        try:
            # Celery's message protocol 2. `send_task` takes twice as long to build it.
            self._producer.publish(
                message,
                headers={"lang": "py", "task": format_task_name(stage), "id": batch.id},
                routing_key=format_queue_key(stage),
                priority=_LIVE_PRIORITY if batch.is_live else _BULK_PRIORITY,
                serializer=_SERIALIZER_NAME,
                retry=True,
                retry_policy={"max_retries": 1, "interval_start": 0},
            )
        except Exception:
            self._drop_producer()  # Celery would keep a connection to a node that is now a replica
            raise

    def close(self) -> None:
        """Close every connection."""
        self._drop_producer()
        self.celery.close()
        self.redis.close()

    def _drop_producer(self) -> None:
        if self._producer:
            self._producer.connection.collect()
            self._producer = None


def _create_celery_app(address: RedisAddress) -> Any:
    # The body is the batch's JSON, which pydantic parses and writes faster than Celery would.
    serialization.register(  # type: ignore[no-untyped-call]
        _SERIALIZER_NAME,
        bytes.decode,
        lambda message: ((message,), {}, {}),  # Celery's task body: (args, kwargs, embed)
        content_type="application/x-corater-batch",
        content_encoding="binary",
    )
    settings = address.build_celery_settings()
    settings["broker_transport_options"] |= {
        "priority_steps": [_LIVE_PRIORITY, _BULK_PRIORITY],
        "sep": "/",
        "body_encoding": "utf-8",  # not base64, which doubles the cost of a message's envelope
        "queue_order_strategy": "priority",
        # Leases recover every lost message, so Redis needs no copy of one that was consumed.
        "ack_emulation": False,
        "max_retries": 0,
        "health_check_interval": 5,
    }
    app = Celery("corater", set_as_current=False, fixups=[])
    app.conf.update(
        settings,
        accept_content=[_SERIALIZER_NAME],
        task_ignore_result=True,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        worker_prefetch_multiplier=0,  # the solo pool already takes one message at a time
        worker_enable_remote_control=False,
    )
    return app
