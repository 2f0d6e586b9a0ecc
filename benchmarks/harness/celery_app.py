"""Celery with its fastest settings on RabbitMQ. Workers find the broker in CELERY_BROKER_URL."""

from celery import Celery

app = Celery(backend="rpc://")
app.conf.update(
    accept_content=["pickle"],
    task_serializer="pickle",
    result_serializer="pickle",
    task_default_delivery_mode="transient",
    worker_disable_rate_limits=True,
    worker_enable_remote_control=False,
    worker_prefetch_multiplier=16,
    broker_heartbeat=None,
)


@app.task(name="call")
def call(function, *arguments):
    return function(*arguments)
