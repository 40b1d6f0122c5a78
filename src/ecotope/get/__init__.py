"""Results as tidy tables."""

from ecotope.get._obs import to_obs
from ecotope.get._rename import rename_topics
from ecotope.get._topic_content import topic_content
from ecotope.get._topic_shares import topic_shares

__all__ = ["rename_topics", "to_obs", "topic_content", "topic_shares"]
