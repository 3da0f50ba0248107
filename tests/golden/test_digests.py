"""Every backend gives the stored bytes: each of the CPU's instruction sets, and the emulator or, with --gpu, a GPU."""

import pytest

from gpuconv import _native
from tests.golden import digests
from tests.golden.cases import CASES
from tests.support.emulator import fake_cupy


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        cuda = "gpu" if metafunc.config.getoption("gpu") else "emulator"
        metafunc.parametrize("device", [*_native.instruction_sets(), cuda], indirect=True)


@pytest.fixture
def device(request, monkeypatch):
    """Set up one backend, and return the value of `device=` that chooses it."""
    if request.param == "emulator":
        fake_cupy.install(monkeypatch)
    if request.param in ("emulator", "gpu"):
        return "cuda"
    monkeypatch.setenv("GPUCONV_CPU_ISA", request.param)
    return "cpu"


@pytest.mark.parametrize("name", CASES)
def test_the_output_has_the_stored_digest(name, device):
    assert digests.digest_of(CASES[name], device) == digests.load().digests.get(name), (
        f"The output of {name} does not have the stored digest. If that is intended, run `make digests`."
    )


def test_every_case_has_a_digest_and_every_digest_a_case():
    assert sorted(CASES) == sorted(digests.load().digests), "Run `make digests`."


def test_the_file_is_sorted_and_names_each_case_once():
    assert digests.DIGESTS.read_text() == digests.file_text(digests.load()), "Run `make digests`."


def test_no_two_cases_have_the_same_output():
    """If two did, the option in which they differ would have had no effect, and would not be pinned."""
    stored = digests.load().digests
    assert len(set(stored.values())) == len(stored)


def test_the_changelog_names_the_current_revision():
    revision = digests.load().revision
    is_named = digests.changelog_covers(revision, digests.CHANGELOG.read_text("utf-8"))
    assert is_named, digests.changelog_request(revision)
