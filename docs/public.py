"""Which members of the exported classes are public: those are in the API reference, and tests check their help."""

import inspect
from functools import cached_property

import segtrust

# Users never construct these, so their fields are documented as Attributes.
RESULTS = ("Assessment", "PassMark")


def public_members(name: str) -> list[str]:
    """The methods and properties of an exported class, in the order of its source. A function has none.

    An override without a docstring is left out: its help is that of the method it overrides.
    """
    owners = [owner for owner in getattr(getattr(segtrust, name), "__mro__", ()) if "segtrust" in owner.__module__]
    members = {member: value for owner in reversed(owners) for member, value in vars(owner).items()}
    return [
        member
        for member, value in members.items()
        if (inspect.isfunction(value) or isinstance(value, property | cached_property | classmethod))
        and (member == "__call__" or not member.startswith("_"))
        and (value.__doc__ or sum(member in vars(owner) for owner in owners) == 1)
    ]
