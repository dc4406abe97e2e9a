"""Compares a job's recorded scripts with today's by what they do: the arguments and variables that a launcher gets.

Today's may give more. Whatever they no longer give must be listed in `CORRECTED`.
"""

import json
import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.release.scenario import write_file
from tests.support.launches import fake_launcher

SCRIPTS = ("env.sh", "run.sh", "docker.sh")

# Each is a pattern for `HOST/JOB/SCRIPT: FACT`, with the facts of `behaviour`.
CORRECTED = (
    # Too little for MindIE and for data loaders.
    r".*/docker\.sh: argument --shm-size=1g",
    # Across servers, MindIE opens NPUs 12-15 by these numbers, so they must not be renumbered from 0.
    r".*/mind/run\.sh: variable ASCEND_RT_VISIBLE_DEVICES=.*",
    r".*/mind/.*: variable (NPUOPS_AFTER_)?CPU_AFFINITY_CONF=.*",
    # env.sh's own list of the variables that it has set.
    r".*: variable NPUOPS_(SET|SAVED|AFTER_NPUOPS_SET)=.*",
    # Sized to the NPUs' memory now.
    r".*/run\.sh: argument --max-num-seqs \d+",
)

_ARGUMENTS = {"run.sh": ["first", "a b"], "docker.sh": ["-it", "image", "a b"]}
_SHELL_VARIABLES = ("_", "SHLVL", "OLDPWD")
_MINDIE_CONFIG = {
    "ServerConfig": {"ipAddress": "127.0.0.1", "port": 1025, "managementPort": 1026, "metricsPort": 1027},
    "BackendConfig": {"ModelDeployConfig": {"ModelConfig": [{}]}, "ScheduleConfig": {}},
}


def lost_behaviour(name, recorded, written):
    """What the recorded script `HOST/etc/npuops/JOB/SCRIPT` does, and today's does not."""
    host, *_middle, job, script = name.split("/")
    old, new = (behaviour(_files_beside(name, entries), job, script) for entries in (recorded, written))
    lost = [f"{host}/{job}/{script}: {fact}" for fact in old if fact not in new]
    return [line for line in lost if not any(re.fullmatch(pattern, line, re.DOTALL) for pattern in CORRECTED)]


@cache
def behaviour(files, job, script):
    """Runs a script among `files`, and lists what the launcher got. The tests share many of these runs."""
    with TemporaryDirectory() as temporary:
        root = Path(temporary).resolve()
        for name, text in files:
            write_file(root / "etc/npuops" / name, text, 0o755)
        for launcher in ("torchrun", "msrun", "vllm", "docker", "mindieservice_daemon", "launcher"):
            fake_launcher(root / "bin" / launcher)
        write_file(root / "conf/config.json", json.dumps(_MINDIE_CONFIG), 0o640)

        path = root / "etc/npuops" / job / script
        command = [path, *_ARGUMENTS.get(script, ())]
        if script == "env.sh":
            command = [shutil.which("bash"), "-c", '. "$0" && exec launcher', path]
        environment = {"PATH": f"{root}/bin:{os.defpath}", "LC_ALL": "C.UTF-8", "MIES_INSTALL_PATH": str(root)}
        environment["TMPDIR"] = str(root)
        done = subprocess.run(command, env=environment, cwd=root, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        argv, env = json.loads(done.stdout.replace(str(root), "ROOT"))
        config = json.loads(
            Path(env.get("MIES_CONFIG_JSON_PATH", "ROOT/conf/config.json").replace("ROOT", str(root))).read_text()
        )

    # A temporary file. What it holds is compared.
    env.pop("MIES_CONFIG_JSON_PATH", None)
    facts = [f"program {os.path.basename(argv[0])}", *_argument_facts(argv[1:], _ARGUMENTS.get(script, []))]
    facts += [f"variable {name}={value}" for name, value in env.items() if name not in _SHELL_VARIABLES]
    return [*facts, *_config_facts(config, "config ")]


def _files_beside(name, entries):
    """The files of the script's job, and operators.sh, by their paths in the configuration directory."""
    config_dir, job, _script = name.rsplit("/", 2)
    names = [f"{job}/{script}" for script in SCRIPTS] + ["operators.sh"]
    return tuple((one, entries[f"{config_dir}/{one}"].text) for one in names if f"{config_dir}/{one}" in entries)


def _argument_facts(arguments, given):
    """An option stays together with the words after it. The caller's own arguments come last, and so win."""
    facts = []
    if given and arguments[-1:] == given[-1:]:
        facts.append("the caller's arguments are last")
    groups = []
    for word in arguments:
        if word in given or word.startswith("-") or not groups:
            groups.append([])
        groups[-1].append(word)
    facts.append(f"the caller's arguments are {[word for word in arguments if word in given]}")
    return facts + [f"argument {' '.join(group)}" for group in groups]


def _config_facts(value, place):
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        yield f"{place}={json.dumps(value)}"
        return
    for key, item in value.items():
        yield from _config_facts(item, f"{place}/{key}")
