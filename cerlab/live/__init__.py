"""Feeds that are driven from a growing file or an MQTT topic, and whose answers go to a topic or a webhook."""

from cerlab.live.addresses import Topic, Webhook
from cerlab.live.broker import LocalBroker, find_mosquitto
from cerlab.live.follower import Follower, follow, followers
from cerlab.live.publishing import Publisher, publish

__all__ = [
    "Follower",
    "LocalBroker",
    "Publisher",
    "Topic",
    "Webhook",
    "find_mosquitto",
    "follow",
    "followers",
    "publish",
]
