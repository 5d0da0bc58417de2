"""Conversation memory: what recent calls had in common with this one, and what follows from that."""
