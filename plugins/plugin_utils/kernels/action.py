"""What the actions that send files to a server share."""

from __future__ import annotations

from ..controller.action import Action, Result
from ..controller.cluster import failure_of
from ..plain import plain


class SendingAction(Action):
    def remote_folder(self) -> str:
        """The login user's temporary folder on the server, which goes when the task ends."""
        return str(plain(self._connection._shell.tmpdir or self._make_tmp_path()))

    def send(self, local: str, name: str) -> str:
        folder = self.remote_folder()
        remote = str(plain(self._connection._shell.join_path(folder, name)))
        self._transfer_file(local, remote)
        self._fixup_perms2((folder, remote), execute=False)
        return remote


def message_of(result: Result) -> str:
    """Our own refusals keep their lines; a module that crashed is summed up."""
    return failure_of(result) if "module_stderr" in result else str(plain(result.get("msg")))
