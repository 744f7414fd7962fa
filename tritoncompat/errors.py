"""The exceptions that tritoncompat raises."""


class TritonCompatError(Exception):
    """Base of every error that this library defines."""


class TargetError(TritonCompatError, ValueError):
    """A target is misspelt or ambiguous, or names a device that is not there."""


class UnknownFeatureError(TritonCompatError, ValueError):
    """A feature name is not in the catalogue."""


class UnsupportedError(TritonCompatError, RuntimeError):
    """This Triton cannot do what was asked for this target, or that could not be found out."""


class CompilerCrashError(TritonCompatError, RuntimeError):
    """Triton's compiler crashed on a kernel, or did not finish in time. It ran in a process of its own."""


class ConfigError(TritonCompatError, ValueError):
    """A config or an autotune argument names something that does not exist."""


class DescriptorError(TritonCompatError, ValueError):
    """A tensor breaks the rules for descriptors."""


class InputError(TritonCompatError, ValueError):
    """A file given to a command, or one of this library's environment variables, cannot be used."""
