"""Keeps a worker taking jobs after Redis restarts in the middle of one."""

from kombu.transport import redis, virtual


class QoS(redis.QoS):  # type: ignore[misc]
    """Frees a message's prefetch slot even if Redis is down when it is acknowledged.

    kombu leaves the slot taken. With every slot taken the worker reads nothing, so it would never
    notice the lost connection and reconnect.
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
