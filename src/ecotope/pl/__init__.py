"""Plots. Each takes `ax`, returns its axes, and neither shows nor saves."""

from ecotope.pl._topic_summaries import topic_content, topic_convergence, topic_shares, topic_top_types
from ecotope.pl._topics import topic_posterior, topics

__all__ = ["topic_content", "topic_convergence", "topic_posterior", "topic_shares", "topic_top_types", "topics"]
