"""The type of a frame's buffer. It has its own module, so that describing a frame does not load NumPy."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    pass
if TYPE_CHECKING:
    pass


Bytes: TypeAlias = NDArray[np.uint8]
