"""The live node: the loop that waits on sensors and links."""

from noctule.edge.node.loop import Node

__all__ = ["Node"]
