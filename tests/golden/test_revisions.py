"""Remaking the digests raises the revision when an output changes, and the changelog must then name it."""

import numpy as np
import pytest

from tests.golden.digests import changelog_covers, digest_of, load, remake


def constant(output):
    return lambda device, folder: output


@pytest.fixture
def path(tmp_path, capsys):
    """A file of two digests, at the first revision."""
    path = tmp_path / "digests.txt"
    remake({"a": constant(b"a"), "b": constant(b"b")}, path)
    capsys.readouterr()
    return path


def test_a_changed_output_raises_the_revision_once_and_needs_an_entry(path, capsys):
    cases = {"a": constant(b"a"), "b": constant(b"changed")}
    remake(cases, path)
    printed = capsys.readouterr().out
    assert "Changed: b\n" in printed and "Changed: a" not in printed and '"output revision 2"' in printed
    remake(cases, path)
    assert load(path).revision == 2
    assert not changelog_covers(load(path).revision, "# Changelog\n")
    assert changelog_covers(load(path).revision, "# Changelog\n\n- Lanczos rounds differently (output revision 2).\n")


def test_added_and_removed_cases_need_no_entry(path, capsys):
    remake({"a": constant(b"a"), "c": constant(b"c")}, path)
    assert capsys.readouterr().out == "Added: c\nRemoved: b\ndigests.txt has 2 digests, at revision 1.\n"
    assert list(load(path).digests) == ["a", "c"]
    assert changelog_covers(load(path).revision, "# Changelog\n")


@pytest.mark.parametrize("entry", ["output revision 2", "output revision 30", "output revision 13", "revision 3"])
def test_an_entry_for_something_else_does_not_count(entry):
    assert not changelog_covers(3, entry)


def test_an_arrays_digest_covers_its_shape_and_type():
    zeros = np.zeros((2, 3), np.uint8)
    assert len({digest_of(constant(array), "cpu") for array in (zeros, zeros.reshape(3, 2), zeros.view(np.int8))}) == 3
