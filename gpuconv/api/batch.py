"""`gpuconv.batch`."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace

from gpuconv.batching.dispatch import Dispatch
from gpuconv.batching.finding import Search, read_list
from gpuconv.batching.orders import Order, Task
from gpuconv.batching.record import Index
from gpuconv.batching.results import BatchProgress, BatchReport
from gpuconv.batching.runners import Runner, ThreadRunner
from gpuconv.batching.tally import Tally
from gpuconv.batching.template import Template
from gpuconv.batching.triage import plan_tasks
from gpuconv.batching.unfinished import settle_abandoned
from gpuconv.engine.job import STAGES
from gpuconv.engine.public_calls import check_arguments
from gpuconv.errors import ClusterError, InputError, UsageError
from gpuconv.filetypes.negotiation import negotiate
from gpuconv.filetypes.target import Target
from gpuconv.model.text import counted
from gpuconv.options.table import Options, parse_value, refuse
from gpuconv.planning.applicability import inapplicable_to_any_input
from gpuconv.planning.spec import check_without_input, result_format
from gpuconv.system.host import usable_cores

Name = str | os.PathLike[str]


def batch(
    inputs: Name | Iterable[Name],
    output: Name,
    *,
    from_list: Name | None = None,
    jobs: int | str | None = None,
    cluster: str | None = None,
    progress: Callable[[BatchProgress], None] | None = None,
    **options: object,
) -> BatchReport:
    """Convert many inputs, as `gpuconv batch` does. Called again, it does only what is left.

    `inputs` are files, folders and glob patterns, and `output` is a template such as "frames/{name}/%06d.jpg". It
    takes the options of `convert`. An input that fails is listed in the report, and raises nothing; nor does a full
    disk, which sets `stopped`.
    """
    started = time.perf_counter()
    check_arguments(progress, output=output)
    parsed = Options.parse(options)
    count: int | None = None if jobs is None else parse_value("jobs", jobs)
    address: str | None = None if cluster is None else parse_value("cluster", cluster)
    template = Template(os.fspath(output), parsed.container)
    if template.kind:
        _refuse_for_any_input(template.kind, parsed)
    if address:
        from gpuconv.batching.cluster import import_dask

        import_dask()
        parsed = replace(parsed, device=parsed.device if options.get("device") else None)
    order = Order.of(template.root, parsed)
    search, tally = _search(inputs, from_list, order.root), Tally(template.root, explains=parsed.explain)

    with closing(Index(order.root)) as index:
        index.refresh()
        if not parsed.explain:
            settle_abandoned(order.root, index)
        tasks = list(plan_tasks(order, template, search, index, tally))
        if not (tasks or tally.counts):
            others = (
                f" It passed over {counted(search.passed_over, 'file')}, hidden, of other kinds or earlier output."
                * bool(search.passed_over)
            )
            raise InputError(f"The batch has no inputs: no video, image or raw file was found.{others}")
        dispatch, stopped = Dispatch(order, tasks, index, tally, progress), None
        if tasks:
            with closing(_runner(order, index, tasks[0], address, count, tally.warn)) as runner:
                try:
                    stopped = dispatch.run(runner)
                except ClusterError as error:
                    stopped = str(error)
            if not parsed.explain:
                settle_abandoned(order.root, index)  # after a worker that crashed
        dispatch.report()
    tally.finish()
    return BatchReport(
        output=os.fspath(output),
        inputs=dispatch.total,
        converted=0 if parsed.explain else tally.counts["converted"],
        skipped=tally.counts["skipped"],
        failed=sorted(tally.failed, key=lambda failure: failure.input),
        unfinished=dispatch.left,
        stopped=stopped,
        passed_over=search.passed_over,
        frames=tally.frames,
        bytes=tally.bytes,
        seconds=time.perf_counter() - started,
        stages={stage: tally.stages[stage] for stage in STAGES if stage in tally.stages},
        devices=dict(sorted(tally.devices.items())),
        plan=tally.plan and sorted(tally.plan, key=lambda line: line.input),
        notes=search.notes + tally.notes,
        warnings=list(tally.warnings),
    )


def _refuse_for_any_input(target: Target, options: Options) -> None:
    """Raise UsageError if the options are wrong for this type of output, whatever the inputs are."""
    negotiation = negotiate(target, options, None)
    check_without_input(options, negotiation.needs)
    refuse(negotiation.inapplicable | inapplicable_to_any_input(result_format(options, negotiation.needs), options))


def _search(inputs: Name | Iterable[Name], from_list: Name | None, root: str) -> Search:
    given = (
        [inputs] if isinstance(inputs, str | bytes | os.PathLike) or not isinstance(inputs, Iterable) else list(inputs)
    )
    if not given and from_list is None:
        raise UsageError("A batch needs inputs. Name files, folders or patterns, or give --from-list FILE.")
    search = Search(root)
    for one in given:
        check_arguments(input=one)
        if one in ("", "-"):
            raise UsageError(
                "An input of a batch is a file, a folder or a pattern. To pipe names in, use --from-list -."
            )
        search.add(os.fspath(one))
    for line in () if from_list is None else read_list(parse_value("from_list", from_list)):
        search.add(line, literal=True)
    return search


def _runner(
    order: Order, index: Index, sample: Task, address: str | None, jobs: int | None, warn: Callable[[str], None]
) -> Runner:
    from gpuconv.batching.machine import default_jobs

    if not address or order.options.explain:
        from gpuconv.batching import processes

        kind = processes.ProcessRunner if processes.can_start_workers() else ThreadRunner
        with ExitStack() as stack:
            # This comes first, so that an unusable device leaves no record.
            runner = stack.enter_context(closing(kind(order, jobs, usable_cores())))
            if not order.options.explain:
                index.begin(order.digest, order.flags)
            stack.pop_all()
        return runner
    from gpuconv.batching.cluster import ClusterRunner

    index.begin(order.digest, order.flags)
    return ClusterRunner(order, address, jobs or (default_jobs() if address == "local" else None), sample, warn)
