"""What can go wrong on a link. Each message names a cause and, where there is one, a remedy."""


class LinkError(Exception):
    """The board cannot be reached, or did not do what was asked."""


class SettingError(LinkError, ValueError):
    """An address or a setting that could never work."""


class PortBusy(LinkError):
    """Another program has the port."""


class PortLost(LinkError):
    """An open port has stopped working, as when its cable is pulled."""


class NoAnswer(LinkError):
    """The deadline passed without a good reply."""


class BoardRestarted(LinkError):
    """The same board is there, but has forgotten its session, weights and patterns."""
