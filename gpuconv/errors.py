"""The errors and the warning that gpuconv raises. Each message gives the cause and says what to do."""


class Error(Exception):
    """The base class of every error that gpuconv raises on purpose."""


class UsageError(Error):
    """The options are wrong, or cannot apply to this input."""


class InapplicableOptionError(UsageError):
    """The option `name` does not apply to this input or output. A batch converts that input without it."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


class InputError(Error):
    """The input is missing, damaged, or of a kind that gpuconv does not read."""


class UnknownFormatError(InputError):
    """The file is in no format that gpuconv recognises, so it may hold raw frames."""


class UnreadableError(InputError):
    """Reading failed, as when a device is unplugged."""


class NoSuchFrameError(InputError, IndexError):
    """A `Video` was asked for a frame past its end."""


class DamageError(InputError):
    """Some of the input's pictures are missing. `--keep-going` accepts that."""

    def __str__(self) -> str:
        return f"{self.finding}\nTo convert what there is, add --keep-going."

    @property
    def finding(self) -> str:
        """The message, without the advice to add --keep-going."""
        return str(self.args[0])


class FrameCountError(InputError):
    """The frames cannot be matched with those of `--like`."""


class OutputError(Error):
    """The output exists already, or cannot be written."""


class OutputClosedError(OutputError):
    """The program that was reading the output pipe has closed it."""


class DiskFullError(OutputError):
    """The disk or the quota is used up."""


class RecordingStoppedError(DiskFullError):
    """Reading from a pipe was stopped for lack of disk space. The output can still be finished."""


class ClusterError(Error):
    """Dask is missing, its scheduler does not answer, or a worker cannot take part."""


class DeviceError(Error):
    """The device is absent, or failed."""


class ConversionWarning(UserWarning):
    """The run goes on, but its result may not be what was meant."""


def unopened(name: str, error: OSError) -> InputError:
    """Return the error for an input that could not be opened."""
    if isinstance(error, FileNotFoundError) and "*" in name:
        return InputError(
            f"{name} does not exist, and only gpuconv batch takes *. For a sequence of images, name their folder, or a "
            "pattern such as frames/%06d.png."
        )
    if isinstance(error, FileNotFoundError):
        return InputError(f"{name} does not exist. Check the name and the folder.")
    return InputError(f"{name} cannot be opened: {error.strerror}. Check the name and its permissions.")
