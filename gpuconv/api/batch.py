"""`gpuconv.batch`, which converts many inputs. The `batching` package has its parts."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace

from gpuconv.batching.dispatch import Dispatcher
from gpuconv.batching.inputs import InputSearch, read_list
from gpuconv.batching.prepare import prepare_tasks
from gpuconv.batching.record import RecordIndex
from gpuconv.batching.recovery import recover_abandoned
from gpuconv.batching.results import BatchProgress, BatchReport
from gpuconv.batching.runners import Runner, ThreadRunner
from gpuconv.batching.settings import BatchSettings
from gpuconv.batching.tally import Tally
from gpuconv.batching.tasks import Task
from gpuconv.batching.template import Template
from gpuconv.engine.public_calls import check_arguments
from gpuconv.engine.report import STAGES
from gpuconv.errors import ClusterError, InputError, OutputError, UsageError
from gpuconv.filetypes.negotiation import negotiate
from gpuconv.filetypes.target import Target
from gpuconv.model.text import counted
from gpuconv.options.table import Options, parse_value, refuse
from gpuconv.planning.applicability import inapplicable_to_any_input
from gpuconv.planning.spec import check_without_input, result_format

Name = str | os.PathLike[str]


def batch(
    inputs: Name | Iterable[Name],
    output: Name,
    *,
    from_list: Name | None = None,
    index: Name | None = None,
    jobs: int | str | None = None,
    cluster: str | None = None,
    progress: Callable[[BatchProgress], None] | None = None,
    **options: object,
) -> BatchReport:
    """Convert many inputs, as `gpuconv batch` does. If it is called again, it does only the work that is left.

    `inputs` are files, folders and glob patterns, and `output` is a template such as "frames/{name}/%06d.jpg". The
    options are those of `convert`. An input that fails raises no error, but is listed in the report. A full disk raises
    no error either: it ends the batch, and sets the report's `stopped`.

    `index` names a .csv or .jsonl file, which gets one row for each frame of the whole batch.
    """
    started = time.perf_counter()
    check_arguments(progress, output=output)
    parsed = Options.parse(options)
    job_count: int | None = None if jobs is None else parse_value("jobs", jobs)
    address: str | None = None if cluster is None else parse_value("cluster", cluster)
    index_name: str | None = None if index is None else parse_value("index", index)
    template = Template(os.fspath(output), parsed.container)
    if template.prototype:
        _refuse_for_any_input(template.prototype, parsed)
    if address:
        from gpuconv.batching.cluster import import_dask

        import_dask()
        # Unless the caller named a device, each worker uses its own GPUCONV_DEVICE.
        parsed = replace(parsed, device=parsed.device if options.get("device") else None)
    settings = BatchSettings.create(template.root, parsed, has_index=bool(index_name))
    search, tally = _search(inputs, from_list, settings.root), Tally(template.root, explains=parsed.explain)

    with closing(RecordIndex(settings.root)) as record:
        record.refresh()
        index_file = None
        if index_name:
            from gpuconv.batching.index_file import IndexFile

            index_file = IndexFile(index_name, settings, record)
            index_file.check([*search.paths, *settings.option_files, *([from_list] if from_list else [])])
        if not parsed.explain:
            recover_abandoned(settings.root, record)
        tasks = list(prepare_tasks(settings, template, search, record, tally))
        if not (tasks or tally.counts):
            message = "The batch has no inputs, because no video, image or raw file was found."
            if search.passed_over:
                message += f" It ignored {counted(search.passed_over, 'file')} (hidden, other types or earlier output)."
            raise InputError(message)
        dispatcher, stopped = Dispatcher(tasks, parsed.threads, record, tally, progress), None
        if tasks:
            with closing(_start_runner(settings, record, tasks[0], address, job_count, tally)) as runner:
                try:
                    stopped = dispatcher.run(runner)
                except ClusterError as error:
                    stopped = str(error)
            if not parsed.explain:
                recover_abandoned(settings.root, record)  # A worker may have crashed or been stopped.
        if index_file and not (parsed.explain or stopped):
            try:
                index_file.write(tally.done)
            except OutputError as error:
                stopped = str(error)
        dispatcher.report()
    tally.finish()
    return BatchReport(
        output=os.fspath(output),
        inputs=dispatcher.total,
        converted=0 if parsed.explain else tally.counts["converted"],
        skipped=tally.counts["skipped"],
        failed=sorted(tally.failed, key=lambda failure: failure.input),
        unfinished=dispatcher.unfinished,
        stopped=stopped,
        passed_over=search.passed_over,
        frames=tally.frames,
        bytes=tally.bytes,
        seconds=time.perf_counter() - started,
        stages={stage: tally.stages[stage] for stage in STAGES if stage in tally.stages},
        devices=dict(sorted(tally.devices.items())),
        plan=tally.plan and sorted(tally.plan, key=lambda planned: planned.input),
        notes=search.notes + tally.notes,
        warnings=list(tally.warnings),
    )


def _refuse_for_any_input(target: Target, options: Options) -> None:
    """Raise UsageError if the options are wrong for this type of output, whatever the inputs are."""
    negotiation = negotiate(target, options, None)
    check_without_input(options, negotiation.needs)
    refuse(negotiation.inapplicable | inapplicable_to_any_input(result_format(options, negotiation.needs), options))


def _search(inputs: Name | Iterable[Name], from_list: Name | None, root: str) -> InputSearch:
    """Check the arguments that name inputs, and search them."""
    if isinstance(inputs, str | bytes | os.PathLike) or not isinstance(inputs, Iterable):
        inputs = [inputs]
    if not (arguments := list(inputs)) and from_list is None:
        raise UsageError("A batch needs inputs. Name files, folders or patterns, or give --from-list FILE.")
    search = InputSearch(root)
    for argument in arguments:
        check_arguments(input=argument)
        if argument in ("", "-"):
            raise UsageError("A batch takes files, folders and patterns. To read names from a pipe, use --from-list -.")
        search.add(os.fspath(argument))
    for line in () if from_list is None else read_list(parse_value("from_list", from_list)):
        search.add(line, literal=True)
    return search


def _start_runner(
    settings: BatchSettings, index: RecordIndex, sample: Task, address: str | None, jobs: int | None, tally: Tally
) -> Runner:
    """Return the runner for the tasks. Also create the record, except with --explain, which always runs locally."""
    if address and not settings.options.explain:
        from gpuconv.batching.cluster import ClusterRunner

        index.begin_writing(settings.options_digest, settings.flags)  # Each worker checks that it can see the record.
        return ClusterRunner(settings, address, jobs, sample, tally.warn)
    from gpuconv.batching import processes

    runner_class = processes.ProcessRunner if processes.can_start_workers() else ThreadRunner
    with ExitStack() as stack:
        # The runner is made first, so that an unusable device leaves no record.
        runner = stack.enter_context(closing(runner_class(settings, jobs)))
        if not settings.options.explain:
            index.begin_writing(settings.options_digest, settings.flags)
        stack.pop_all()
    return runner
