"""Reading back what a run wrote, with Pillow as the PNG decoder."""

import json

import numpy as np
from PIL import Image


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image)


def manifest(folder, prefix=""):
    return json.loads((folder / f"{prefix}manifest.json").read_text())


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
