"""Errors of activation. They are apart from `versions`, which imports the numerical stack."""


class VersionError(Exception):
    """The live version stays as it was."""


class VersionSupersededError(VersionError):
    """Another version was activated while this one was being trained."""
