"""How a piece of work ended. A plugin's failure is its own cell's, and stops no other."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from traceback import format_exc

from bench.api import NotApplicable
from bench.protocol.target import ContractError
from bench.registry.blame import explained, explained_without_message
from bench.store.cache import CacheError


@dataclass(frozen=True)
class Outcome:
    status: str = "ok"
    """`ok`, `n/a` or `failed`."""
    reason: str = ""
    trained: int = 0
    """The networks that it trained, as opposed to fetching them from the cache."""
    seconds: float = 0
    traceback: str = ""
    message: str = ""
    """Of a plugin's exception. This and the traceback may quote a record, so only `reason` is shared."""


def attempt(work: Callable[[], object]) -> Outcome:
    started = time.perf_counter()
    try:
        work()
        outcome = Outcome()
    except CacheError:  # no later job could be stored either
        raise
    except NotApplicable as error:
        outcome = Outcome("n/a", str(error))
    except ContractError as error:
        outcome = Outcome("failed", str(error))
    except (Exception, SystemExit) as error:
        outcome = Outcome(
            "failed", explained_without_message(error), traceback=format_exc(), message=explained(error)
        )
    return replace(outcome, seconds=time.perf_counter() - started)
