"""Turns a server's user and group names into ids."""

from __future__ import annotations

import grp
import os
import pwd

from .errors import AscendError
from .host import Host

_NO_ID = 0xFFFFFFFF


def user_id(owner: str) -> int:
    """A number needs no account: it is often a container's."""
    try:
        return _number(owner) if owner.isdecimal() else pwd.getpwnam(owner).pw_uid
    except (KeyError, ValueError):
        raise AscendError(f"There is no user {owner!r} here. Set the owner to a user or a numeric uid.") from None


def group_id(group: str | None, uid: int) -> int | None:
    """Without a group, the user's own; None for a uid that has no account."""
    if group is None:
        try:
            return pwd.getpwuid(uid).pw_gid
        except KeyError:
            return None
    try:
        return _number(group) if group.isdecimal() else grp.getgrnam(group).gr_gid
    except (KeyError, ValueError):
        raise AscendError(f"There is no group {group!r} here. Set the group to a group or a numeric gid.") from None


def missing_accounts(names: dict[str, list[str]]) -> dict[str, dict[str, str]]:
    """Under `owner` and `group`, the refusal for each name that is unknown here."""
    missing: dict[str, dict[str, str]] = {}
    for key, name in ((key, name) for key, listed in names.items() for name in listed):
        try:
            user_id(name) if key == "owner" else group_id(name, 0)
        except AscendError as error:
            missing.setdefault(key, {})[name] = str(error)
    return missing


def login_arguments() -> dict[str, dict[str, object]]:
    return {"became": {"type": "bool", "default": False}, "login_user": {"type": "str"}}


def login_user_id(host: Host, became: bool, login_user: str | None) -> int:
    """Who logged in, as opposed to who we have become."""
    if not became:
        return os.geteuid()
    # The controller knows no name when it comes from the SSH configuration.
    for known in (login_user, host.environ.get("SUDO_UID"), (Host().read("/proc/self/loginuid") or "").strip()):
        if known and known != str(_NO_ID):
            return user_id(known)
    raise AscendError("The login user cannot be told from here. Set the owner, or ansible_user.")


def _number(text: str) -> int:
    if int(text) >= _NO_ID:
        raise ValueError(text)
    return int(text)
