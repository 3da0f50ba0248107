"""Tests folders and patterns of image files as one input."""

import numpy as np
import pytest
from PIL import Image

import gpuconv
from gpuconv import ConversionWarning, InputError, OutputError
from tests.support.outputs import contents, manifest, pixels


def save(folder, *names):
    folder.mkdir(exist_ok=True)
    for number, name in enumerate(names):
        Image.new("L", (8, 6), 10 * number).save(folder / name, "PNG")
    return folder


def order(input, **options):
    return [frame.data.max() // 10 for frame in gpuconv.read(input, **options)]


def test_a_folder_is_in_natural_order_and_holds_other_things_too(tmp_path):
    save(
        tmp_path, "a.png", "F1.PNG", "f2.jpg", "f10.png", "f10 [copy] %d.png", "g.webp", "._f1.png", "notes.txt", "png"
    )
    (tmp_path / "more.png").mkdir()
    assert order(tmp_path) == [0, 1, 2, 3, 4, 5]


def test_a_pattern_allows_gaps_and_counts_from_zero(tmp_path):
    save(tmp_path, "a_003.png", "a_010.png", "a_1000.png", "a_04.png", "b_005.png")
    assert order(tmp_path / "a_%03d.png") == [0, 1, 2]
    assert [(frame.index, frame.time) for frame in gpuconv.read(tmp_path / "a_%03d.png", frames="1:", in_fps=2)] == [
        (1, 0.5),
        (2, 1),
    ]


def test_a_file_that_exists_is_no_pattern(tmp_path):
    assert order(save(tmp_path, "1.png", "2.png", "%d.png") / "%d.png") == [2]


def test_images_follow_each_picture_and_an_array_has_the_firsts_size(tmp_path):
    folder = save(tmp_path / "in", "0.png")
    Image.new("RGBA", (3, 6), "red").save(folder / "1.png")
    gpuconv.convert(folder, tmp_path / "out")
    assert [pixels(tmp_path / "out" / f"00000{n}.png").shape for n in (0, 1)] == [(6, 8), (6, 3, 4)]
    assert manifest(tmp_path / "out")["source"]["kind"] == "sequence"
    with pytest.warns(ConversionWarning, match="fitted inside the first 8x6"):
        gpuconv.convert(folder, tmp_path / "a.npy", fill="#090000")
    assert np.load(tmp_path / "a.npy")[1, 0, :, 0].tolist() == [9, 9, 255, 255, 255, 9, 9, 9]
    with pytest.raises(InputError, match=r"changes at frame 1.*--crop 5x5"):
        gpuconv.convert(folder, tmp_path / "b.npy", crop="5x5+0+0")


def test_a_bad_file_is_named_and_can_be_passed_over(tmp_path):
    save(tmp_path, "0.png", "1.png", "2.png")
    (tmp_path / "1.png").write_text("Not found")
    with pytest.raises(InputError, match=r"1.png is not an image.*follows 1 good frame(.|\n)*--keep-going"):
        order(tmp_path)
    with pytest.warns(ConversionWarning, match="1.png is not an image"):
        assert order(tmp_path, keep_going=True) == [0, 2]


def test_its_own_files_are_never_written_to(tmp_path):
    before = contents(save(tmp_path, "000000.png", "000001.png"))
    with pytest.raises(OutputError, match="is an input"):
        gpuconv.convert(tmp_path, tmp_path, overwrite=True, flip="h")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("name", "message"), [("", "holds no images"), ("%04d.png", "as 0001.png would")])
def test_no_images(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        order(tmp_path / name)
