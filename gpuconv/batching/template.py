"""From the output template and an input to that input's output."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from gpuconv.batching.finding import Input
from gpuconv.errors import UsageError
from gpuconv.filetypes.manifest import MANIFEST
from gpuconv.filetypes.target import Target, named_target
from gpuconv.model.patterns import NUMBER, Pattern
from gpuconv.model.text import listed

Found = TypeVar("Found")

_FIELDS = ("name", "stem", "ext", "folder")
_TOKEN = re.compile(r"\{\{|\}\}|\{[^{}]*\}|[{}]")
_DIGITS = re.compile("[0-9]+")


class Output(NamedTuple):
    key: str  # below the root: the file, or the manifest of a run of images
    pattern: Pattern | None  # of those images
    kind: Target  # with a stand-in for its path

    @property
    def shown(self) -> str:
        if not self.pattern:
            return self.key
        digits = f"0{self.pattern.digits}" if self.pattern.digits > 1 else ""
        return f"{self.key.removesuffix(MANIFEST)}%{digits}d{self.pattern.suffix}"

    def target(self, root: str) -> Target:
        path = Path(root, self.key)
        return (
            replace(self.kind, path=path.parent, pattern=self.pattern)
            if self.pattern
            else replace(self.kind, path=path)
        )


class Template:
    """What kind of output it is follows from the template alone, so dots, braces and `%d` in a name stay text."""

    def __init__(self, text: str, container: str | None = None) -> None:
        if text in ("", "-", "/dev/stdout"):
            raise UsageError("A batch writes files. Give --output a template, such as 'frames/{name}/'.")
        self.text = text = _TOKEN.sub(_checked, text)
        fields = [token.start() for token in _TOKEN.finditer(text) if token[0] not in ("{{", "}}")]
        if not fields and (os.path.isdir(text.format()) or "." not in os.path.basename(text)[1:]):
            numbered = NUMBER.search(os.path.basename(text)) and not os.path.isdir(text.format())
            text = text if numbered else os.path.join(text, "")
        cut = text.rfind("/", 0, fields[0] if fields else None) + 1
        self.root, self._rest = text[:cut].format(), text[cut:]
        self._leaf = self._rest.rpartition("/")[2]
        if ".." in self._rest.split("/"):
            raise UsageError(f"The template {text} has .. after a field, which could lead out of {self.root or '.'}.")
        self._kind = cache(lambda ext: self._kind_for(ext, container))
        # Of the one kind that all outputs have.
        self.kind = None if self._leaf.endswith(".{ext}") else self._kind("x")
        self._number = next(reversed(list(NUMBER.finditer(self._leaf))), None)
        if self._number and "{name}" in self._leaf[self._number.end() :]:
            raise UsageError("{name} may hold folders, so it goes before the number, as in '{name}_%06d.png'.")

    def output_for(self, input: Input) -> Output:
        assert input.base
        name, ext = os.path.splitext(input.path[len(input.base) :].lstrip("/"))
        fields = {
            "name": name,
            "stem": name.rpartition("/")[2],
            "ext": ext[1:],
            "folder": input.base.rpartition("/")[2],
        }
        kind = self.kind or self._kind(ext[1:])
        if not kind.pattern:
            return Output(_inside(self._rest.format_map(fields)), None, kind)
        if not self._number:
            return Output(_inside(f"{self._rest.format_map(fields)}/{MANIFEST}"), kind.pattern, kind)
        before = self._rest[: len(self._rest) - len(self._leaf) + self._number.start()].format_map(fields)
        suffix = self._leaf[self._number.end() :].format_map(fields)
        return Output(_inside(before + MANIFEST), Pattern(before.rpartition("/")[2], kind.pattern.digits, suffix), kind)

    def _kind_for(self, ext: str, container: str | None) -> Target:
        return named_target(self._leaf.format(name="x", stem="x", folder="x", ext=ext) or "x/", container)

    def refuse_shared(self, inputs: Sequence[Input], outputs: Sequence[Output]) -> None:
        if not (pair := _sharing(outputs)):
            return
        first, second = (inputs[number] for number in pair)
        remedy = "Give their common parent folder instead, or convert them in two batches."
        for text in self._finer():
            finer = Template(text)
            if text != self.text and not _sharing([finer.output_for(one) for one in inputs]):
                remedy = f"This template parts them: --output '{text}'"
                break
        raise UsageError(
            f"{first.shown} and {second.shown} would both go to {self.root}{outputs[pair[0]].shown}. {remedy}"
        )

    def _finer(self) -> Iterator[str]:
        """Templates that tell more inputs apart, the nearest first."""
        root = self.root.replace("{", "{{").replace("}", "}}")
        rest = "{name}".join(self._rest.split("{stem}", 1))
        if self._number:
            folder, slash, leaf = rest.rpartition("/")
            yield root + (rest := folder + slash + re.sub(r"(?<=\})(?=%)", "_", leaf))
            if "{name}" not in rest[: rest.rindex("%")]:
                rest = "{name}/" + rest.replace("{name}", "{stem}")
        elif "{name}" not in rest:
            rest = "{name}/" + rest
        for folder in ("", "{folder}/"):
            yield from (root + folder + rest.replace("{name}", name, 1) for name in ("{name}", "{name}_{ext}"))


def _checked(token: re.Match[str]) -> str:
    text = token[0].lower()
    if text not in ("{{", "}}") and text[1:-1] not in _FIELDS:
        fields = listed((f"{{{field}}}" for field in _FIELDS), "and")
        raise UsageError(f"The template has {token[0]}, and its fields are {fields}. Write a brace that is text twice.")
    return text


def _inside(path: str) -> str:
    """An empty field may have left a slash at the start, or dots on their own."""
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise UsageError(f"Its output would be {path}, which leads out of the output's folder. Change the template.")
    return "/".join(parts)


def _sharing(outputs: Sequence[Output]) -> tuple[int, int] | None:
    """Two with one name, or whose frames could have one, as frame 10 of `a%d` and frame 0 of `a1%d`."""
    numbers: dict[str, int] = {}
    for number, output in enumerate(outputs):
        if (earlier := numbers.setdefault(output.key, number)) != number:
            return earlier, number
    for number, output in enumerate(outputs):
        start = output.key.removesuffix(MANIFEST)
        for cut in range(len(start.rstrip("0123456789")), len(start)) if output.pattern else ():
            if start[cut] != "0" and (shorter := numbers.get(start[:cut] + MANIFEST)) is not None:
                return shorter, number
    return None


def owner(key: str, outputs: Mapping[str, Found], pattern_of: Callable[[Found], Pattern | None]) -> Found | None:
    """The output that a file below the root is, or is a frame of."""
    if key in outputs:
        return outputs[key]
    name = key.rpartition("/")[2]
    for digits in _DIGITS.finditer(key, len(key) - len(name)):
        for cut in range(*digits.span()):
            found = outputs.get(key[:cut] + MANIFEST)
            if found is not None and (pattern := pattern_of(found)) and pattern.matches(name):
                return found
    return None
