"""Turns a server's user and group names into ids."""

from __future__ import annotations

import contextlib
import grp
import os
import pwd
from typing import Any, Callable, Mapping

from .errors import AscendError
from .host import Host

# The kernel's value for "no user": -1 as an unsigned number.
_NO_ID = 0xFFFFFFFF


def user_id(owner: str) -> int:
    """The uid for a user name or a number. A number needs no account: it is often a container's user."""
    try:
        return _number(owner) if owner.isdecimal() else pwd.getpwnam(owner).pw_uid
    except (KeyError, ValueError):
        raise AscendError(f"There is no user {owner!r} here. Set the owner to a user or a numeric uid.") from None


def group_id(group: str | None, uid: int) -> int | None:
    """The gid for a group name or a number. Without one, the user's primary group, or None if it has no account."""
    if group is None:
        try:
            return pwd.getpwuid(uid).pw_gid
        except KeyError:
            return None
    try:
        return _number(group) if group.isdecimal() else grp.getgrnam(group).gr_gid
    except (KeyError, ValueError):
        raise AscendError(f"There is no group {group!r} here. Set the group to a group or a numeric gid.") from None


def complete_launch(launch: Mapping[str, Any], login_uid: Callable[[], int]) -> dict[str, Any]:
    """Adds the owner's account to a launch, or to a request for a visit."""
    uid = login_uid() if launch["owner"] is None else user_id(launch["owner"])
    if os.geteuid() not in (0, uid):
        raise AscendError(f"The job runs as its owner, uid {uid}. Run with become.")
    gid = group_id(launch["group"], uid)
    account: dict[str, Any] = {"uid": uid, "gid": uid if gid is None else gid, "user": str(uid), "home": "/"}
    groups = {account["gid"]}
    with contextlib.suppress(KeyError):
        entry = pwd.getpwuid(uid)
        account.update(user=entry.pw_name, home=entry.pw_dir)
        groups.update(os.getgrouplist(entry.pw_name, entry.pw_gid))
    return {**launch, **account, "groups": sorted(groups)}


def missing_accounts(names: dict[str, list[str]]) -> dict[str, dict[str, str]]:
    """Look up the names under `owner` and `group`, and return the error for each that is unknown here."""
    missing: dict[str, dict[str, str]] = {}
    for kind, names_of_kind in names.items():
        for name in names_of_kind:
            try:
                if kind == "owner":
                    user_id(name)
                else:
                    group_id(name, 0)
            except AscendError as error:
                missing.setdefault(kind, {})[name] = str(error)
    return missing


def login_user_id(host: Host, became: bool, login_user: str | None) -> int:
    """The uid of the user who logged in, even after become."""
    if not became:
        return os.geteuid()
    # The controller knows no name when it comes from the SSH configuration.
    session_uid = (Host().read("/proc/self/loginuid") or "").strip()
    for user in (login_user, host.environ.get("SUDO_UID"), session_uid):
        if user and user != str(_NO_ID):
            return user_id(user)
    raise AscendError("The login user cannot be determined. Set the owner, or ansible_user.")


def _number(text: str) -> int:
    if int(text) >= _NO_ID:
        raise ValueError(text)
    return int(text)
