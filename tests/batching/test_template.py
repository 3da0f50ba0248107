"""Which output the template gives to each input."""

import os

import pytest

import gpuconv
from tests.support.batches import clips, counts, stills, tree


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("out/{name}", ["s/{stem}%d.v1/000000.png", "s/{stem}%d.v1/manifest.json"]),
        ("out/{stem}_%03d.jpg", ["{stem}%d.v1_000.jpg", "{stem}%d.v1_manifest.json"]),
        ("out/{folder}/{ext}/{NAME}.png", ["in/y4m/s/{stem}%d.v1.png"]),
        ("out/{{x}}{stem}.npy", ["{x}{stem}%d.v1.npy"]),
        ("out/{name}.{ext}", ["s/{stem}%d.v1.y4m"]),
        ("out", ["000000.png", "manifest.json"]),
    ],
)
def test_an_inputs_name_has_no_special_characters(template, expected):
    clips("in/s/{stem}%d.v1.y4m", frames=1)
    assert counts(gpuconv.batch("in", template)) == (1, 0, 0)
    assert list(tree("out")) == expected
    assert counts(gpuconv.batch("in", template)) == (0, 1, 0)


def test_no_name_leads_out_of_the_output_folder(here):
    stills("in/plain", "in/\udcff\n.png")
    report = gpuconv.batch(["in/plain", "in/\udcff\n.png"], "deep/out/..{ext}/{name}.png")
    assert "leads out" in report.failed[0].error and list(tree("deep")) == ["out/..png/\udcff\n.png"]
    gpuconv.batch("in/plain", "other/{ext}/{name}.png")
    assert list(tree("other")) == ["plain.png"]


@pytest.mark.parametrize(
    ("names", "inputs", "template", "suggested"),
    [
        (["in/a.png", "in/a.jpg"], ["in"], "out/{name}.png", "out/{name}_{ext}.png"),
        (["in/x/a.png", "in/y/a.png"], ["in"], "out/{stem}/", "out/{name}/"),
        (["in/a.png", "in/b.png"], ["in"], "out/%06d.jpg", "out/{name}/%06d.jpg"),
        (["in/a.png", "in/b.png"], ["in"], "out", "out/{name}/"),
        (["in/a.png", "in/a1.png"], ["in"], "out/{name}%d.png", "out/{name}_%d.png"),
        (["x/a.png", "y/a.png"], ["x", "y"], "out/{name}.png", "out/{folder}/{name}.png"),
    ],
)
def test_two_inputs_with_one_output(names, inputs, template, suggested):
    stills(*names)
    with pytest.raises(gpuconv.UsageError) as refusal:
        gpuconv.batch(inputs, template)
    assert f"'{suggested}'" in str(refusal.value) and not os.path.exists("out")
    assert counts(gpuconv.batch(inputs, suggested)) == (2, 0, 0)
