"""Tells the command and the jobs from ansible-playbook's options, which are passed on as they are."""

from __future__ import annotations

from collections.abc import Sequence

from . import UsageError

# ansible-playbook's options. A test holds these against its parser, on each version.
WITH_VALUE = """
    -c -e -f -i -l -M -t -T -u --become-method --become-pass-file --become-password-file --become-user
    --conn-pass-file --connection --connection-password-file --extra-vars --forks --inventory --inventory-file
    --key-file --limit --module-path --private-key --scp-extra-args --sftp-extra-args --skip-tags --ssh-common-args
    --ssh-extra-args --start-at-task --tags --timeout --user --vault-id --vault-pass-file --vault-password-file
""".split()
FLAGS = """
    -b -C -D -h -J -k -K -v --ask-become-pass --ask-pass --ask-vault-pass --ask-vault-password --become --check
    --diff --flush-cache --force-handlers --help --list-hosts --list-tags --list-tasks --step --syntax-check
    --verbose --version
""".split()


class Arguments:
    """`names` are the command and the jobs. `options` are all other words, and `flags` those of them with no value."""

    def __init__(self, words: Sequence[str]) -> None:
        self.names: list[str] = []
        self.options: list[str] = []
        self.flags: list[str] = []
        self.lacks_value = False
        unknown_option = None
        for word in words:
            if word == "--":
                raise UsageError("No command takes words after --. Remove it.")
            if self.lacks_value:
                self.options.append(word)
                self.lacks_value = False
            elif word.startswith("-"):
                takes_value = takes_next_word(word)
                self.options.append(word)
                self.lacks_value = bool(takes_value)
                unknown_option = word if takes_value is None else None
                if not takes_value:
                    self.flags.append(word)
            elif unknown_option:
                raise UsageError(
                    f"{unknown_option} is not an option that npuops knows, so {word!r} may be its value or a job. "
                    "Check its spelling with: ansible-playbook --help. For a newer option, write --OPTION=VALUE."
                )
            else:
                self.names.append(word)


def takes_next_word(option: str) -> bool | None:
    """None if that is unknown. As in argparse, `--inv` is short for `--inventory`, and `-bi` for `-b -i`."""
    if option.startswith("--"):
        if "=" in option or option in FLAGS:
            return False
        if option in WITH_VALUE:
            return True
        meanings = {name in WITH_VALUE for name in (*WITH_VALUE, *FLAGS) if name.startswith(option)}
        return meanings.pop() if len(meanings) == 1 else None
    for position, letter in enumerate(option[1:], start=2):
        if f"-{letter}" in WITH_VALUE:
            return position == len(option)
        if f"-{letter}" not in FLAGS:
            return None
    return False
