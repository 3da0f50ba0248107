"""Finds a batch's inputs, gives each its output, and settles those that need no worker."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from operator import attrgetter

from gpuconv.batching.finding import Input, Search
from gpuconv.batching.judging import judge
from gpuconv.batching.orders import Action, Order, Outcome, Task, stamp
from gpuconv.batching.outputs import listed_frames
from gpuconv.batching.record import Index, entry_in
from gpuconv.batching.tally import Tally
from gpuconv.batching.template import Output, Template, owner
from gpuconv.errors import Error, UsageError

_ACTIONS: dict[str, Action] = {"convert": "converted", "repair": "converted", "skip": "skipped", "refuse": "failed"}


def key_finder(root: str) -> Callable[[str], str | None]:
    """From a path to its place below the root, if it is there, through whatever links."""
    real_root, real = os.path.join(os.path.realpath(root), ""), cache(os.path.realpath)

    def key_of(path: str) -> str | None:
        folder, _, name = path.rpartition("/")
        path = os.path.realpath(path) if os.path.islink(path) else os.path.join(real(folder or "/"), name)
        return path[len(real_root) :] if path.startswith(real_root) else None

    return key_of


def plan_tasks(order: Order, template: Template, search: Search, index: Index, tally: Tally) -> Iterator[Task]:
    """Those that are left for a worker. Two inputs with one output are refused before the first."""
    key_of, inside = key_finder(order.root), dict[str, str]()

    @lru_cache(maxsize=4)
    def frames_of(line: bytes) -> set[str]:
        """Of a run that is done. One that another batch is at may list more by now."""
        entry = entry_in(line)
        return listed_frames(order.root, entry) if entry.pattern and entry.state == "done" else set()

    def is_output(path: str) -> bool:
        if key := key_of(path):
            if line := owner(key, index.lines, lambda line: entry_in(line).pattern):
                names = frames_of(line)
                if not names or key.rpartition("/")[2] in names:
                    return True
            inside[key] = path
        return False

    inputs, outputs, unplaced = _placed(template, search.named(is_output))
    template.refuse_shared(inputs, outputs)
    for name, message in search.failures + unplaced:
        tally.add(name, None, Outcome("failed", message))
    planned = {output.key: output for output in outputs} if inside else {}
    endangered = {
        found.key: path for key, path in inside.items() if (found := owner(key, planned, attrgetter("pattern")))
    }

    for input, output in zip(inputs, outputs, strict=True):
        try:
            task = Task(input.shown, input.path, stamp(input.path, input.shown) + order.source, output)
        except Error as error:
            outcome = Outcome("failed", str(error))
        else:
            verdict = judge(order, task, index.entry(output.key))
            outcome = Outcome(_ACTIONS[verdict.action], verdict.reason)
            writes = verdict.provisional or verdict.action != "skip"
            if writes and output.key in endangered and (order.options.overwrite or not output.pattern):
                outcome = Outcome(
                    "failed", f"{endangered[output.key]} is an input, which is never written to. Choose another output."
                )
            # What is in the way may be the work of a batch that began since the record was read.
            elif verdict.provisional or (writes and not order.options.explain):
                yield task
                continue
        tally.add(input.shown, output, outcome)


def _placed(template: Template, inputs: Sequence[Input]) -> tuple[list[Input], list[Output], list[tuple[str, str]]]:
    """The inputs that have an output, their outputs, and the failures of the others."""
    kept, outputs, failures = list[Input](), list[Output](), list[tuple[str, str]]()
    for input in inputs:
        try:
            outputs.append(template.output_for(input))
            kept.append(input)
        except UsageError as error:
            failures.append((input.shown, str(error)))
    return kept, outputs, failures
