"""Turns the inputs of a batch into tasks, in the main process. An input that needs no worker gets its outcome here."""

import os
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from operator import attrgetter

from gpuconv.batching.fingerprints import file_stamp
from gpuconv.batching.inputs import InputSearch
from gpuconv.batching.record import RecordIndex, parse_entry
from gpuconv.batching.resume import check_resume
from gpuconv.batching.settings import BatchSettings
from gpuconv.batching.tally import Tally
from gpuconv.batching.tasks import Outcome, Task
from gpuconv.batching.template import Template, find_output
from gpuconv.errors import Error, UsageError
from gpuconv.system.atomic import overwrites_input


def prepare_tasks(
    settings: BatchSettings, template: Template, search: InputSearch, index: RecordIndex, tally: Tally
) -> Iterator[Task]:
    """Yield a task for each input that needs a worker, and add the outcomes of all other inputs to `tally`.

    If two inputs have the same output, UsageError is raised before the first task.
    """
    inputs, outputs, inputs_below_root = [], [], dict[str, str]()
    for input in search.finish(_earlier_output_test(settings.root, index, inputs_below_root)):
        try:
            outputs.append(template.output_for(input))
            inputs.append(input)
        except UsageError as error:
            search.failures.append((input.name, str(error)))
    template.refuse_collisions(inputs, outputs)
    for name, message in search.failures:
        tally.add(name, None, Outcome("failed", message))

    outputs_by_key = {output.key: output for output in outputs} if inputs_below_root else {}
    inputs_at_risk = {}  # This maps the key of an output to an input that the output could overwrite.
    for key, path in inputs_below_root.items():
        if owner := find_output(key, outputs_by_key, attrgetter("pattern")):
            inputs_at_risk[owner.key] = path

    for input, output in zip(inputs, outputs, strict=True):
        try:
            task = Task(input.name, input.path, file_stamp(input.path, input.name) + settings.stamps, output)
        except Error as error:
            tally.add(input.name, output, Outcome("failed", str(error)))
            continue
        decision = check_resume(settings, task, index.entry(output.key))
        # A worker checks even a refusal again. The file that is in the way may be the output of another batch, which
        # began after the record was read.
        may_write = decision.provisional or decision.action != "skip"
        if may_write and output.key in inputs_at_risk and (settings.options.overwrite or not output.pattern):
            tally.add(input.name, output, Outcome("failed", str(overwrites_input(inputs_at_risk[output.key]))))
        elif decision.provisional or (may_write and not settings.options.explain):
            yield task
        else:
            tally.add(input.name, output, decision.outcome())


def _earlier_output_test(root: str, index: RecordIndex, others: dict[str, str]) -> Callable[[str], bool]:
    """Return a function that tells whether a batch wrote the file at an absolute path. It resolves symbolic links.

    Each other file below the root that it is asked about is added to `others`, under its path relative to the root.
    """
    real_root, real_folder = os.path.join(os.path.realpath(root), ""), cache(os.path.realpath)

    @lru_cache(maxsize=4)
    def listed_frames(line: bytes) -> set[str]:
        """Return the frames of a finished run. An unfinished run gives none, because its list may still grow."""
        entry = parse_entry(line)
        return entry.manifest(root).earlier_files() if entry.pattern and entry.state == "done" else set()

    def is_earlier_output(path: str) -> bool:
        folder, _, name = path.rpartition("/")
        real_path = os.path.realpath(path) if os.path.islink(path) else os.path.join(real_folder(folder or "/"), name)
        if real_path.startswith(real_root) and (key := real_path.removeprefix(real_root)):
            if line := find_output(key, index.lines, lambda line: parse_entry(line).pattern):
                frames = listed_frames(line)
                if not frames or key.rpartition("/")[2] in frames:
                    return True
            others[key] = path
        return False

    return is_earlier_output
