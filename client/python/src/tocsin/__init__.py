"""The client of Tocsin.

`Client` and `AsyncClient` arm deadlines, put jobs and run a handler for each fire. For the rest of the API, `connect`
opens a channel, and `tocsin.v1` holds the messages and the stubs that use it.
"""

from tocsin._async_client import AsyncClient, AsyncSubscription
from tocsin._channel import connect
from tocsin._client import Client, Subscription
from tocsin._errors import HandlerError, PermanentError, RetryLater, TocsinError
from tocsin._fire import Deadline, Fire, JobFire
from tocsin._requests import ArmResult, CancelResult, Claim, PutJobResult
from tocsin._router import Route

__all__ = [
    "ArmResult",
    "AsyncClient",
    "AsyncSubscription",
    "CancelResult",
    "Claim",
    "Client",
    "Deadline",
    "Fire",
    "HandlerError",
    "JobFire",
    "PermanentError",
    "PutJobResult",
    "RetryLater",
    "Route",
    "Subscription",
    "TocsinError",
    "connect",
]
