"""A command that is written as text: its words, and what is refused."""

import subprocess

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from plugins.module_utils.errors import AscendError
from plugins.plugin_utils.options import read_setting

WORDS = ["/m", "--tp", "8", "--port", "9000"]
READERS = {
    "command": lambda text: read_setting("command", text, "command"),
    "container_options": lambda text: read_setting("container_options", text, "container_options"),
    "prefill.args": lambda text: read_setting("prefill", {"hosts": "a", "args": text}, "prefill")["args"],
    "proxy.command": lambda text: read_setting("proxy", {"command": text}, "proxy")["command"],
}


def split(text):
    return list(READERS["command"](text))


def block(style, *lines):
    return yaml.safe_load(f"command: {style}\n" + "".join(f"  {line}\n" for line in lines))["command"]


@pytest.mark.parametrize("key", READERS)
@pytest.mark.parametrize(
    "text",
    [
        block("|", "/m", "--tp 8", "# --enforce-eager", "--port 9000"),
        block("|", "# it's mine > yours", "/m", "--tp 8  # one server", "#--dp 2", "--port 9000 # the last"),
        block("|", "/m \\", "--tp 8 \\", "# --dp 2 --pp 2 \\", "--port 9000"),
        block("|", "/m \\  ", "--tp 8 \\", "--port 9000 \\").replace("\n", "\r\n"),
        block(">", "/m \\", "--tp 8 \\", "--port 9000"),
        block(">-", "/m \\", "--tp 8 \\", "--port 9000 \\"),
        block(">", "/m", "  --tp 8", "  # --dp 2 --pp 2", "  --port 9000"),
        block("", "/m \\", "--tp 8 \\", "--port 9000"),
        "\ufeff/m\u00a0--tp\u30008 --port 9000",
    ],
)
def test_comments_and_continued_lines_leave_only_the_words(key, text):
    assert list(READERS[key](text)) == WORDS


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (block(">", "/m", "# --dp 2", "--port 9000"), "a # that may hide"),
        (block(">", "# the model", "/m"), "a # that may hide"),
        (block(">", "/m", "", "# sizes", "--tp 8"), "a # that may hide"),
        (block(">", "/m", "", "# --dp 2", "trainer.nnodes=2"), "a # that may hide"),
        (block(">", "/m", "# --dp 2", "--tp 8", "  --port 9000"), "a # that may hide"),
        (block(">", "/m \\", "# --dp 2 \\", "--tp 8 \\", "  --port 9000"), "a # that may hide"),
        (block(">", "/m --tp 8\\", "--port 9000"), "joins two words"),
        (block(">", "bash -c 'train \\", "--lr 1'"), "seems to have ended a line"),
    ],
)
def test_joined_lines_that_cannot_be_told_apart_are_refused(text, problem):
    with pytest.raises(AscendError, match=problem):
        split(text)


@pytest.mark.parametrize("key", READERS)
@pytest.mark.parametrize(
    "mistake",
    ["> log", "2>&1", "| tee", "&& b", "; b", "&", "<MODEL>", "$NODE_RANK", '"$NODE_RANK"', "${A}", "$(id)", "`id`"],
)
def test_what_needs_a_shell_is_refused_with_its_place(key, mistake):
    with pytest.raises(AscendError, match=rf"^{key} has .*, at word 3\. No shell reads this text\. Write the value"):
        READERS[key](f"train.py --rank {mistake}")


@pytest.mark.parametrize("secret", ["s3c$ret", "s3c;ret", "s3c'ret", "#s3cret", "~/s3cret", '"s3c \\ ret"'])
def test_no_refusal_quotes_the_text(secret):
    with pytest.raises(AscendError) as refusal:
        split(f"/m --api-key {secret}")
    assert "s3c" not in str(refusal.value) and "ret" not in str(refusal.value)


def test_quoted_and_harmless_characters_are_text():
    text = r"""'>' "a|b" \; '$A' "\$B" ^a$ a#b '#' /my\ data ~key x=(1,2) *.json"""
    assert split(text) == [">", "a|b", ";", "$A", "$B", "^a$", "a#b", "#", "/my data", "~key", "x=(1,2)", "*.json"]
    assert split('/bin/bash -lc "echo $NODE_RANK >log"') == ["/bin/bash", "-lc", "echo $NODE_RANK >log"]
    assert split([">", "$A", "#"]) == [">", "$A", "#"]


@pytest.mark.parametrize(("key", "output"), [("command", "7\n"), ("proxy.command", "7 --port 1\n")])
def test_the_advised_form_works(key, output, tmp_path):
    with pytest.raises(AscendError) as refusal:
        READERS[key]("a >b")
    advised = str(refusal.value).rpartition("command: ")[2].partition("]")[0] + "]"
    argv = [*READERS[key](advised.replace("PROGRAM", "echo")), *output.split()[1:]]
    subprocess.run(argv, cwd=tmp_path, env={"NODE_RANK": "7", "NAME": "7"}, check=True)
    assert (tmp_path / "FILE").read_text() == output


PIECES = ["a", "-b", "中", " ", "\t", "\n", "'", '"', "#", "\\\\", "\\a", "\\$", "\\\n", '\\"', "a\\ ", "$", "=", "/"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*PIECES, "$a", ";", ">", "|", "&", "~/"]) | st.sampled_from(PIECES), max_size=12))
@example(["a\n#b 'c\n", "d"])
def test_text_that_is_accepted_has_the_words_that_bash_finds(pieces):
    text = "x " + "".join(pieces)
    # In an array, as here, a line's end separates words, and operators are errors.
    script = f"a=expanded; words=({text}\n)\nprintf '%s\\0' \"${{words[@]}}\""
    try:
        words = split(text)
    except AscendError:
        assert set(text) & set("'\"\\#$;>|&~")
        return
    shell = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True)
    assert words == shell.stdout.split("\0")[:-1]


@given(st.lists(st.text("a #'\"$>;~\n中"), min_size=1, max_size=4))
def test_any_words_can_be_written_in_quotes(words):
    quoted = ["'" + word.replace("'", "'\\''") + "'" for word in words]
    assert split(" ".join(quoted)) == words
