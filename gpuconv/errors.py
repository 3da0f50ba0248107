"""What gpuconv raises and warns of. A message gives the cause and the remedy."""


class Error(Exception):
    """Any failure that gpuconv expects."""


class UsageError(Error):
    """The options are wrong, or cannot apply to this input."""


class InputError(Error):
    """The input is missing, damaged, or of a kind that gpuconv does not read."""


class OutputError(Error):
    """The output exists already, or cannot be written."""


class OutputClosedError(OutputError):
    """Whoever was reading the output pipe has closed it."""


class DeviceError(Error):
    """The device is absent, or failed."""


class ConversionWarning(UserWarning):
    """The run goes on, but its result may not be what was meant."""
