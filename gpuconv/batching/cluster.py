"""Runs tasks on a Dask cluster. Dask places them, and runs those of a lost worker again."""

import logging
import pickle
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import gpuconv
from gpuconv.batching.orders import Order, Outcome, Task
from gpuconv.batching.runners import Runner
from gpuconv.errors import ClusterError, UsageError
from gpuconv.model.text import install_command

CONNECT_SECONDS = 10
_RECOUNT_SECONDS = 1.0
_PATIENCE_SECONDS = 5.0  # before a lack of workers is mentioned
_AHEAD = 2  # tasks for each thread of a worker


def import_dask() -> Any:
    try:
        import distributed
    except ImportError:
        raise ClusterError(
            f"--cluster needs Dask, which is gpuconv's cluster extra. Run: {install_command('cluster')}"
        ) from None
    return distributed


class ClusterRunner(Runner):
    def __init__(self, order: Order, address: str, jobs: int | None, sample: Task, warn: Callable[[str], None]) -> None:
        self._dask, self._address, self._jobs, self._warn = import_dask(), address, jobs, warn
        self._order = pickle.dumps(order)
        self._call, self._futures = _portable_call(), set[Any]()
        self._threads, self._counted, self._staffed = 0, 0.0, time.monotonic()
        with ExitStack() as stack:
            log = logging.getLogger("distributed.client")  # it has tracebacks for what is reported here anyway
            stack.callback(setattr, log, "disabled", log.disabled)
            log.disabled = True
            self._client = stack.enter_context(self._connect(stack))
            checks = self._client.run(self._call, gpuconv.__version__, "check", self._order, pickle.dumps(sample))
            for worker, answer in checks.items():
                if isinstance(answer, str):
                    raise ClusterError(f"The worker at {worker} {answer}")
            self._opened = stack.pop_all()

    def _connect(self, stack: ExitStack) -> Any:
        dask, place = self._dask, self._address
        if place == "local":
            cluster = dask.LocalCluster(
                n_workers=self._jobs,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
            place = stack.enter_context(cluster)
        try:
            if place is self._address:
                dask.comm.get_address_host_port(place, strict=False)  # a client that fails on this is half made
            return dask.Client(place, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, TimeoutError) as error:
            raise ClusterError(
                f"No Dask scheduler answers at {self._address}. Start one with `dask scheduler`, and give the address "
                "that it prints; or use --cluster local."
            ) from error
        except (ValueError, TypeError) as error:
            raise UsageError(
                f"--cluster takes local, or an address such as tcp://host:8786, not {self._address!r} ({error})."
            ) from error

    @property
    def capacity(self) -> int:
        """It follows the workers as they come and go."""
        if (now := time.monotonic()) - self._counted > _RECOUNT_SECONDS:
            self._counted, self._threads = now, self._count_threads()
            if self._threads:
                self._staffed = now
            elif now - self._staffed > _PATIENCE_SECONDS:
                self._warn(f"The scheduler has no workers, so the batch waits. Start some: dask worker {self._address}")
        ahead = _AHEAD * max(1, self._threads)
        return min(ahead, self._jobs) if self._jobs and self._address != "local" else ahead

    def _count_threads(self) -> int:
        try:
            if self._client.status == "running":
                return int(sum(self._client.nthreads(callback_timeout=6 * CONNECT_SECONDS).values()))
        except (OSError, TimeoutError, RuntimeError):
            pass
        raise ClusterError(self._lost)

    @property
    def _lost(self) -> str:
        return f"The scheduler at {self._address} no longer answers. Start it again, and then the batch."

    def submit(self, task: Task, done: Callable[[Outcome], None]) -> None:
        try:
            future = self._client.submit(
                self._call, gpuconv.__version__, "perform", self._order, pickle.dumps(task), pure=False
            )
        except Exception as error:  # Dask's, for a client that has lost its scheduler, has no class of its own
            raise ClusterError(self._lost) from error
        self._futures.add(future)
        future.add_done_callback(partial(self._finished, task, done))

    def _finished(self, task: Task, done: Callable[[Outcome], None], future: Any) -> None:
        try:
            answer = future.result()
            outcome = Outcome("fatal", f"A worker {answer}") if isinstance(answer, str) else pickle.loads(answer)
        except self._dask.KilledWorker:
            outcome = Outcome("failed", f"Several workers died while converting {task.shown}. Check their memory.")
        except BaseException as error:
            lost = self._client.status != "running" or future.cancelled()
            outcome = Outcome("fatal", self._lost) if lost else Outcome("failed", f"Dask could not run it: {error!r}")
        self._futures.discard(future)
        done(outcome)

    def close(self) -> None:
        """Dask cannot stop a task that has begun."""
        if self._futures and self._client.status == "running":
            with suppress(Exception):  # they finish, then, under their locks
                version = gpuconv.__version__
                self._client.run(self._call, version, "stop", self._order, b"", callback_timeout=_PATIENCE_SECONDS)
        self._opened.close()


def _portable_call() -> Callable[[str, str, bytes, bytes], str | bytes]:
    """A nested function travels whole, so a worker with another gpuconv, or none, can run it and say so."""

    def convert(version: str, what: str, order: bytes, task: bytes) -> str | bytes:
        import importlib

        try:
            own = importlib.import_module("gpuconv").__version__
            work = getattr(importlib.import_module("gpuconv.batching.worker"), what) if own == version else None
        except (ImportError, AttributeError) as error:
            return f"cannot load gpuconv {version} ({error}). Install it on every worker."
        if not work:
            return f"has gpuconv {own}, and this is {version}. Install the same version everywhere."
        answer: str | bytes = work(order, task)
        return answer

    return convert
