"""The client of Tocsin. `connect` opens a channel; `tocsin.v1` holds the messages and the stubs that use it."""

from tocsin._channel import connect

__all__ = ["connect"]
