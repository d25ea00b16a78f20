"""Loopback stand-ins for the services, for tests, benchmarks and `make local`."""

from standins.backends import Backends

__all__ = ["Backends"]
