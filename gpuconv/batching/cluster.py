"""Runs tasks on a Dask cluster. `cluster_worker.py` has the code that runs on the Dask workers."""

import logging
import pickle
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import gpuconv
from gpuconv.batching.runners import Runner, default_jobs
from gpuconv.batching.settings import BatchSettings
from gpuconv.batching.tasks import Outcome, Task
from gpuconv.errors import ClusterError, UsageError
from gpuconv.model.text import install_command

CONNECT_SECONDS = 10
_RECOUNT_SECONDS = 1.0  # The workers' threads are counted again after this time.
_WAIT_SECONDS = 5.0  # The time to wait before warning that there are no workers, and for the workers to stop.
_TASKS_PER_THREAD = 2


def import_dask() -> Any:
    """Return Dask's `distributed` module, or raise ClusterError if it is not installed."""
    try:
        import distributed
    except ImportError:
        command = install_command("cluster")
        raise ClusterError(f"--cluster needs Dask, which is in gpuconv's cluster extra. Run: {command}") from None
    return distributed


class ClusterRunner(Runner):
    """Runs tasks on a Dask cluster. Dask chooses a worker for each task, and runs the tasks of a lost worker again.

    `address` is that of the scheduler, or "local" to start a cluster on this machine. Before any task runs, each worker
    is checked for its version of gpuconv, its device, and whether it can see the input of `sample`.
    """

    def __init__(
        self, settings: BatchSettings, address: str, jobs: int | None, sample: Task, warn: Callable[[str], None]
    ) -> None:
        self._dask, self._address, self._jobs, self._warn = import_dask(), address, jobs, warn
        self._call = (_portable_call(), gpuconv.__version__, pickle.dumps(settings))  # Every call starts with these.
        self._futures = set[Any]()
        self._threads, self._counted_at, self._had_workers_at = 0, 0.0, time.monotonic()
        self._lost_message = f"The scheduler at {address} no longer answers. Restart it, and run the batch again."
        with ExitStack() as stack:
            log = logging.getLogger("distributed.client")  # It prints tracebacks of errors that are reported here too.
            stack.callback(setattr, log, "disabled", log.disabled)
            log.disabled = True
            self._client = stack.enter_context(self._connect(stack))
            for worker, answer in self._client.run(*self._call, "check", pickle.dumps(sample)).items():
                if isinstance(answer, str):
                    raise ClusterError(f"The worker at {worker} {answer}")
            self._resources = stack.pop_all()

    def _connect(self, stack: ExitStack) -> Any:
        """Return a Dask client. If a local cluster is started for it, add that cluster to `stack`."""
        scheduler: Any = self._address
        if self._address == "local":
            scheduler = self._dask.LocalCluster(
                n_workers=self._jobs or default_jobs(),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(scheduler)
        try:
            if self._address != "local":
                # The address is checked first, because a client that fails on it is left only partly constructed.
                self._dask.comm.get_address_host_port(self._address, strict=False)
            return self._dask.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, TimeoutError) as error:
            raise ClusterError(
                f"No Dask scheduler answers at {self._address}. Start one with `dask scheduler` and give the address "
                "that it prints, or use --cluster local."
            ) from error
        except (ValueError, TypeError) as error:
            raise UsageError(
                f"--cluster takes local, or an address such as tcp://host:8786, not {self._address!r} ({error})."
            ) from error

    @property
    def capacity(self) -> int:
        """The number of tasks that should be submitted and unfinished. It changes as workers join and leave."""
        if (now := time.monotonic()) - self._counted_at > _RECOUNT_SECONDS:
            self._counted_at, self._threads = now, self._count_threads()
            if self._threads:
                self._had_workers_at = now
            elif now - self._had_workers_at > _WAIT_SECONDS:
                self._warn(f"The scheduler has no workers, so the batch waits. Start some: dask worker {self._address}")
        capacity = _TASKS_PER_THREAD * max(1, self._threads)
        return min(capacity, self._jobs) if self._jobs and self._address != "local" else capacity

    def _count_threads(self) -> int:
        with suppress(OSError, TimeoutError, RuntimeError):
            if self._client.status == "running":
                return int(sum(self._client.nthreads(callback_timeout=6 * CONNECT_SECONDS).values()))
        raise ClusterError(self._lost_message)

    def submit(self, task: Task, on_done: Callable[[Outcome], None]) -> None:
        try:
            future = self._client.submit(*self._call, "run", pickle.dumps(task), pure=False)
        except Exception as error:  # Dask has no special class of error for a client that has lost its scheduler.
            raise ClusterError(self._lost_message) from error
        self._futures.add(future)
        future.add_done_callback(partial(self._finished, task, on_done))

    def _finished(self, task: Task, on_done: Callable[[Outcome], None], future: Any) -> None:
        try:
            answer = future.result()
            outcome = Outcome("fatal", f"A worker {answer}") if isinstance(answer, str) else pickle.loads(answer)
        except self._dask.KilledWorker:
            outcome = Outcome("failed", f"Several workers died while converting {task.name}. Check their memory.")
        except BaseException as error:
            if self._client.status != "running" or future.cancelled():
                outcome = Outcome("fatal", self._lost_message)
            else:
                outcome = Outcome("failed", f"Dask could not run the conversion of {task.name}: {error!r}")
        self._futures.discard(future)
        on_done(outcome)

    def close(self) -> None:
        """Ask the workers to stop, because Dask cannot stop a task that has begun. Then close the client."""
        if self._futures and self._client.status == "running":
            with suppress(Exception):  # If this fails, the tasks run to their end. That is safe: they hold their locks.
                self._client.run(*self._call, "stop", b"", callback_timeout=_WAIT_SECONDS)
        self._resources.close()


def _portable_call() -> Callable[[str, bytes, str, bytes], str | bytes]:
    """Return a function that calls the function `name` of `cluster_worker.py` on a Dask worker.

    The function is nested, so Dask sends its code and not only its name. Therefore even a worker with another version
    of gpuconv, or with none, can run it and report that problem.
    """

    def convert(version: str, settings: bytes, name: str, task: bytes) -> str | bytes:
        from importlib import import_module

        try:
            if (installed := import_module("gpuconv").__version__) != version:
                return f"has gpuconv {installed}, but this machine has {version}. Install the same version everywhere."
            function = getattr(import_module("gpuconv.batching.cluster_worker"), name)
        except (ImportError, AttributeError) as error:
            return f"cannot load gpuconv {version} ({error}). Install it on every worker."
        answer: str | bytes = function(settings, task)
        return answer

    return convert
