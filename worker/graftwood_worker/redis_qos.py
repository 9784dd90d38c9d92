"""Keeps a worker taking jobs after Redis restarts in the middle of one."""

from kombu.transport import redis, virtual


class QoS(redis.QoS):  # type: ignore[misc]
    """kombu keeps a message's place taken if Redis is down when it is acknowledged.

    With every place taken the worker reads nothing, so it would never notice and reconnect.
    """

    def ack(self, delivery_tag: str) -> None:
        try:
            super().ack(delivery_tag)
        finally:
            virtual.QoS.ack(self, delivery_tag)

    def reject(self, delivery_tag: str, requeue: bool = False) -> None:
        try:
            super().reject(delivery_tag, requeue)
        finally:
            virtual.QoS.ack(self, delivery_tag)


def install() -> None:
    redis.Channel.QoS = QoS
