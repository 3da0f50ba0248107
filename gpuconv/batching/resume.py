"""The resume check, which decides whether an input is converted, skipped or refused.

`check_resume` is the only function that decides this. It reads the disk, and changes nothing. The main process calls it
for every input, so that an up-to-date input never reaches a worker. A worker calls it again while it holds the output's
locks, because another batch may have written the output in the meantime. docs/batch.md has a table of the rules.
"""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from gpuconv.batching.fingerprints import file_head, head_checksums, is_complete_image, is_truncated_image
from gpuconv.batching.record import Entry
from gpuconv.batching.recovery import final_entry
from gpuconv.batching.settings import BatchSettings
from gpuconv.batching.tasks import Outcome, Status, Task
from gpuconv.batching.template import Output
from gpuconv.filetypes.manifest import MANIFEST, MARKER
from gpuconv.filetypes.staging import StagingFolder
from gpuconv.model.patterns import Pattern
from gpuconv.model.text import listed
from gpuconv.options.table import flag

# The condition on the disk of an output that the record calls "done". It is "incomplete" if it is truncated or has lost
# some files, and "altered" if something other than a batch has edited or replaced it.
_Condition = Literal["complete", "incomplete", "absent", "altered"]
_Digest = Callable[[], str]

_COMPARED_BYTES = 2**18
_REMEDY = "Add --overwrite to replace it, or choose another output."
_STATUSES: dict[str, Status] = {"convert": "converted", "repair": "converted", "skip": "skipped", "refuse": "failed"}


class Decision(NamedTuple):
    """The answer of the resume check."""

    action: Literal["convert", "repair", "skip", "refuse"]  # A repair writes only the lost and the truncated images.
    reason: str  # For a refusal, this is the error message. Otherwise it is the short reason that --explain shows.
    # If this is set, a worker must check again. Either the options differ from the earlier ones, so the input must be
    # opened to see whether they resolve to the same settings, or an unfinished conversion must be cleaned up first, or
    # the input must be read to list its frames.
    provisional: bool = False
    is_own_output: bool = False  # Whether the files on the disk are known to be an earlier batch's output.

    def outcome(self) -> Outcome:
        """Return the outcome to report for this decision."""
        return Outcome(_STATUSES[self.action], self.reason)


def check_resume(settings: BatchSettings, task: Task, entry: Entry | None, digest: _Digest | None = None) -> Decision:
    """Decide what to do with a task's input. `entry` is the last entry of its output in the record.

    `digest` opens the input and returns its `settings_digest`. It is called only if the options differ from those in
    the entry. The main process never opens an input, so it gives no `digest`, and then gets a provisional decision.
    """
    root, output = settings.root, task.output
    if entry and entry.state == "started":
        final = final_entry(root, entry)
        if final.state == "gone" and not entry.earlier:
            return Decision("convert", "unfinished")
        return check_resume(settings, task, final if final.state == "done" else None)._replace(provisional=True)
    if not entry or (condition := _condition(root, entry)) == "absent":
        if path := existing_file(root, output):
            return _refuse_or_overwrite(settings, f"{path} exists, and no batch to this folder made it", "replaced")
        return Decision("convert", "lost" if entry else "new")
    if condition == "altered":
        return _refuse_or_overwrite(settings, f"{root}{output.name} has been changed since gpuconv wrote it", "altered")
    if decision := _check_sources(settings, task, entry):
        return decision._replace(is_own_output=True)
    options_differ = (entry.options, entry.pattern) != (settings.options_digest, output.pattern)
    if options_differ and digest and digest() != entry.settings:
        problem = f"{root}{output.name} was made with other settings{_difference(task.earlier_flags, settings.flags)}"
        return _refuse_or_overwrite(settings, problem, "other settings")._replace(is_own_output=True)
    is_unlisted = condition == "complete" and must_list_frames(settings, entry)
    if is_unlisted and digest and digest() != entry.settings:
        problem = f"An earlier release made {root}{output.name} in another way, so --index cannot describe it"
        return _refuse_or_overwrite(settings, problem, "made by an earlier release")._replace(is_own_output=True)
    provisional = (options_differ or is_unlisted) and not digest
    if condition == "complete":
        return Decision("skip", "up to date", provisional, is_own_output=True)
    return Decision("repair" if entry.pattern else "convert", "incomplete", provisional, is_own_output=True)


def must_list_frames(settings: BatchSettings, entry: Entry) -> bool:
    """Return whether --index needs the frames of an output, and neither its entry nor a manifest lists them."""
    return settings.has_index and not (entry.pattern or entry.frames)


def _check_sources(settings: BatchSettings, task: Task, entry: Entry) -> Decision | None:
    """Return a decision if the output was made from other files, or from a damaged input. Otherwise return None."""
    output, changed = settings.root + task.output.name, entry.source != task.stamps
    moved = entry.input != task.path and entry.relative != os.path.relpath(task.path, settings.root)
    if moved and (changed or _first_bytes_differ(entry.input, task.path)):
        return _refuse_or_overwrite(settings, f"{output} was made from another input, {entry.input}", "another input")
    if changed:
        if entry.source[:2] == task.stamps[:2]:
            problem = f"An image or a video that the options name has changed since {output} was made"
        else:
            problem = f"{task.name} has changed since {output} was made, or it is another file with the same name"
        remedy = "To keep both outputs, choose another output. To replace the earlier one, add --overwrite."
        return _refuse_or_overwrite(settings, problem, "source changed", remedy)
    if entry.damaged and not settings.options.keep_going:
        problem = f"{task.name} is damaged, and {output} holds only the frames that --keep-going could read from it"
        remedy = "Add --keep-going to accept that, or fix the input and add --overwrite."
        return _refuse_or_overwrite(settings, problem, "made from a damaged input", remedy)
    return None


def _refuse_or_overwrite(settings: BatchSettings, problem: str, reason: str, remedy: str = _REMEDY) -> Decision:
    return Decision("convert", reason) if settings.options.overwrite else Decision("refuse", f"{problem}. {remedy}")


def _first_bytes_differ(earlier_path: str, path: str) -> bool:
    """Compare the start of two files. Their stamps are not enough: raw frames from one archive may all share one."""
    with suppress(OSError), open(earlier_path, "rb") as earlier, open(path, "rb") as file:
        return earlier.read(_COMPARED_BYTES) != file.read(_COMPARED_BYTES)
    return False


def _difference(earlier: Mapping[str, Any] | None, current: Mapping[str, Any]) -> str:
    """Return a remark in brackets on the earlier flags that differ, or "" if no difference is known."""
    if earlier is None:
        return ""
    flags = [
        f"{flag(name)} {earlier[name]}".removesuffix(" True") if name in earlier else f"no {flag(name)}"
        for name in {**earlier, **current}
        if earlier.get(name) != current.get(name)
    ]
    return f" (that run had {listed(flags, 'and')})" if flags else ""


def existing_file(root: str, output: Output) -> str | None:
    """Return the path of a file that writing this output would replace, or None.

    Frames are looked for only if the output has a folder to itself. Listing a shared folder for every output would take
    too long.
    """
    path = root + output.key
    if os.path.lexists(path):
        return path
    if not output.pattern:
        return None
    if os.path.lexists(marker := _marker_path(path)):
        return marker
    return None if output.pattern.prefix else min(_named_like_frames(path, output.pattern), default=None)


def _marker_path(manifest_path: str) -> str:
    return manifest_path.removesuffix(MANIFEST) + MARKER


def _named_like_frames(manifest_path: str, pattern: Pattern) -> list[str]:
    folder = os.path.dirname(manifest_path)
    with suppress(OSError):
        return [f"{folder}/{name}" for name in os.listdir(folder) if pattern.matches(name)]
    return []


def _condition(root: str, entry: Entry) -> _Condition:
    """Compare an output on the disk with its "done" entry."""
    path = root + entry.output
    try:
        if not entry.pattern:
            return _file_condition(path, entry)
        if (condition := _images_condition(path, entry, entry.pattern)) == "complete":
            return condition
        # A run that is complete in its staging folder also counts. Whoever locks the output next moves it into place.
        staged = StagingFolder(entry.manifest(root)).record.manifest
        return "complete" if staged.is_file() and file_head(staged) == entry.head else condition
    except FileNotFoundError:
        return "absent"
    except OSError:
        return "altered"


def _file_condition(path: str, entry: Entry) -> _Condition:
    status = os.stat(path)
    if status.st_size == entry.bytes:
        return "complete" if status.st_mtime_ns == entry.time or file_head(path) == entry.head else "altered"
    is_truncated = status.st_size < entry.bytes and entry.head.startswith(file_head(path))
    return "incomplete" if is_truncated and not is_complete_image(path) else "altered"


def _images_condition(manifest_path: str, entry: Entry, pattern: Pattern) -> _Condition:
    """Return the condition of a run of images. It is still complete if some frames were optimised or retouched."""
    folder, text = manifest_path.rpartition("/")[0], b""
    if os.path.lexists(_marker_path(manifest_path)) and not os.path.lexists(manifest_path):
        return "altered"  # Another run has begun to write there.
    try:
        with open(manifest_path, "rb", buffering=0) as file:
            text = file.read()
        manifest = json.loads(text)
    except (FileNotFoundError, ValueError, RecursionError):
        if not entry.head.startswith(head_checksums(text)):
            return "altered"
        frames = _named_like_frames(manifest_path, pattern)
        return _unlisted_frames_condition(frames, entry) if frames or os.path.lexists(manifest_path) else "absent"
    if head_checksums(text) != entry.head:
        return "altered"
    with suppress(FileNotFoundError, LookupError, TypeError):
        frames = [f"{folder}/{frame['file']}" for frame in manifest["frames"]]
        if sum(os.stat(frame).st_size for frame in frames) == entry.bytes or not any(map(is_truncated_image, frames)):
            return "complete"
    return "incomplete"


def _unlisted_frames_condition(frames: list[str], entry: Entry) -> _Condition:
    """Return the condition of a run whose manifest is lost or truncated.

    The frames belong to that run if their sizes add up to the recorded total. They also belong to it if every frame
    that is newer than the manifest is only a truncated image.
    """
    statuses = {frame: os.stat(frame) for frame in frames}
    newer = (frame for frame, status in statuses.items() if status.st_mtime_ns > entry.time)
    are_own = sum(status.st_size for status in statuses.values()) == entry.bytes or all(map(is_truncated_image, newer))
    return "incomplete" if are_own else "altered"
