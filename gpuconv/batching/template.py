"""The output template of a batch, such as `frames/{name}/%06d.jpg`, which gives each input its output."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from gpuconv.batching.inputs import Input
from gpuconv.errors import UsageError
from gpuconv.filetypes.manifest import MANIFEST
from gpuconv.filetypes.target import Archive, Target, named_target
from gpuconv.model.patterns import NUMBER, Pattern
from gpuconv.model.text import listed

Item = TypeVar("Item")

_FIELDS = ("name", "stem", "ext", "folder")
_TOKEN = re.compile(r"\{\{|\}\}|\{[^{}]*\}|[{}]")  # This matches a doubled brace, a field, or a stray brace.
_DIGITS = re.compile("[0-9]+")


class Output(NamedTuple):
    """The output of one input. It is either a single file, or a run of images with a manifest."""

    key: str  # The path of the file or the manifest, relative to the root. It identifies the output in the record.
    pattern: Pattern | None  # The names of the images, or None for a single file.
    prototype: Target  # A target of the right type, whose path is only a placeholder.

    @property
    def name(self) -> str:
        """The output's name in messages, relative to the root. For images it is a pattern such as `a/%06d.png`."""
        if not self.pattern:
            return self.key
        digits = f"0{self.pattern.digits}" if self.pattern.digits > 1 else ""
        return f"{self.key.removesuffix(MANIFEST)}%{digits}d{self.pattern.suffix}"

    def target(self, root: str) -> Target:
        """Return the target to write to."""
        path = Path(root, self.key)
        return replace(
            self.prototype, path=path.parent if self.pattern else path, pattern=self.pattern, archive=self.archive
        )

    @property
    def archive(self) -> Archive | None:
        """For an archive, its description. The folder inside it is named after the key, so it is unique in a batch."""
        archive = self.prototype.archive
        return archive and archive._replace(folder=self.key[: -len(archive.ending)].rstrip("/") or self.key)


class Template:
    """A parsed output template. Its `root` is the fixed folder before the first field, which holds all the outputs.

    The type of output is read from the template before any field is filled in. So dots, braces and `%d` in an input's
    name have no special meaning.
    """

    def __init__(self, text: str, container: str | None = None) -> None:
        if text in ("", "-", "/dev/stdout"):
            raise UsageError("A batch writes files, not a stream. Give --output a template, such as 'frames/{name}/'.")
        self.text = text = _TOKEN.sub(_checked_token, text)
        fields = [token.start() for token in _TOKEN.finditer(text) if token[0] not in ("{{", "}}")]
        # A template without fields is a folder if that folder exists, or if it has no extension and no number.
        name = os.path.basename(text)
        if not fields and (os.path.isdir(text.format()) or not ("." in name[1:] or NUMBER.search(name))):
            text = os.path.join(text, "")
        root_end = text.rfind("/", 0, fields[0] if fields else None) + 1
        self.root, self._rest = text[:root_end].format(), text[root_end:]
        self._leaf = self._rest.rpartition("/")[2]
        if ".." in self._rest.split("/"):
            raise UsageError(f"The template {text} has .. after a field, which could lead out of {self.root or '.'}.")
        self._prototype_for = cache(
            lambda ext: named_target(self._leaf.format(name="x", stem="x", folder="x", ext=ext) or "x/", container)
        )
        # This is the type of all the outputs. It is None if the type depends on each input's extension.
        self.prototype = None if self._leaf.endswith(".{ext}") else self._prototype_for("x")
        self._number = next(reversed(list(NUMBER.finditer(self._leaf))), None)
        if self._number and "{name}" in self._leaf[self._number.end() :]:
            raise UsageError("{name} can contain folders, so it must come before the number, as in '{name}_%06d.png'.")

    def output_for(self, input: Input) -> Output:
        """Fill in the fields for one input. Raise UsageError if this does not give a valid output."""
        assert input.base
        name, ext = os.path.splitext(input.path[len(input.base) :].lstrip("/"))
        stem, folder = name.rpartition("/")[2], input.base.rpartition("/")[2]
        fields = {"name": name, "stem": stem, "ext": ext[1:], "folder": folder}
        prototype = self.prototype or self._prototype_for(ext[1:])
        if not prototype.pattern:
            return Output(_normalise(self._rest.format_map(fields)), None, prototype)
        if not self._number:
            return Output(_normalise(f"{self._rest.format_map(fields)}/{MANIFEST}"), prototype.pattern, prototype)
        before = self._rest[: len(self._rest) - len(self._leaf) + self._number.start()].format_map(fields)
        suffix = self._leaf[self._number.end() :].format_map(fields)
        pattern = Pattern(before.rpartition("/")[2], prototype.pattern.digits, suffix)
        return Output(_normalise(before + MANIFEST), pattern, prototype)

    def refuse_collisions(self, inputs: Sequence[Input], outputs: Sequence[Output]) -> None:
        """Raise UsageError if two inputs have the same output. If possible, suggest a template that separates them."""
        if not (collision := _find_collision(outputs)):
            return
        first, second = (inputs[index].name for index in collision)
        remedy = "Give their common parent folder instead, or convert them in two batches."
        for text in self._alternatives():
            if text != self.text and not _find_collision(list(map(Template(text).output_for, inputs))):
                remedy = f"This template gives them different outputs: --output '{text}'"
                break
        raise UsageError(f"{first} and {second} would both go to {self.root}{outputs[collision[0]].name}. {remedy}")

    def _alternatives(self) -> Iterator[str]:
        """Yield templates that separate more inputs than this template does, the most similar first."""
        root = self.root.replace("{", "{{").replace("}", "}}")
        rest = self._rest.replace("{stem}", "{name}", 1)
        if self._number:
            folder, slash, leaf = rest.rpartition("/")
            rest = folder + slash + re.sub(r"(?<=\})(?=%)", "_", leaf)  # This puts _ between a field and the number.
            yield root + rest
            if "{name}" not in rest[: rest.rindex("%")]:
                rest = "{name}/" + rest.replace("{name}", "{stem}")
        elif "{name}" not in rest:
            rest = "{name}/" + rest
        for folder in ("", "{folder}/"):
            yield from (root + folder + rest.replace("{name}", name, 1) for name in ("{name}", "{name}_{ext}"))


def _checked_token(token: re.Match[str]) -> str:
    """Return a token in lower case. Raise UsageError unless it is a known field or a doubled brace."""
    text = token[0].lower()
    if text not in ("{{", "}}") and text[1:-1] not in _FIELDS:
        fields = listed((f"{{{field}}}" for field in _FIELDS), "and")
        raise UsageError(f"The template has {token[0]}, but its fields are {fields}. Write {{{{ for a literal brace.")
    return text


def _normalise(path: str) -> str:
    """Return a path that stays below the root. An empty field may have left a leading slash, a `.` or a `..` in it."""
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise UsageError(f"The output would be {path}, which leads out of the output's folder. Change the template.")
    return "/".join(parts)


def _find_collision(outputs: Sequence[Output]) -> tuple[int, int] | None:
    """Return the indices of two outputs that could write the same file, or None.

    Two different patterns can also collide: frame 10 of `a%d` has the same name as frame 0 of `a1%d`.
    """
    indices: dict[str, int] = {}
    for index, output in enumerate(outputs):
        if (earlier := indices.setdefault(output.key, index)) != index:
            return earlier, index
    for index, output in enumerate(outputs):
        prefix = output.key.removesuffix(MANIFEST)
        for length in range(len(prefix.rstrip("0123456789")), len(prefix)) if output.pattern else ():
            if prefix[length] != "0" and (shorter := indices.get(prefix[:length] + MANIFEST)) is not None:
                return shorter, index
    return None


def find_output(key: str, outputs: Mapping[str, Item], pattern_of: Callable[[Item], Pattern | None]) -> Item | None:
    """Return the item of `outputs` that a file belongs to, as the output itself or as one of its frames.

    `key` and the keys of `outputs` are paths relative to the root.
    """
    if key in outputs:
        return outputs[key]
    name = key.rpartition("/")[2]
    for digits in _DIGITS.finditer(key, len(key) - len(name)):
        for number_start in range(*digits.span()):  # A frame number could start at any digit of the file's name.
            output = outputs.get(key[:number_start] + MANIFEST)
            if output is not None and (pattern := pattern_of(output)) and pattern.matches(name):
                return output
    return None
