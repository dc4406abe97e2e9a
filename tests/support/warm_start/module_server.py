"""A server's Python with the standard library loaded. Our own code comes only with the module that is piped in."""

import importlib
import sys
from types import ModuleType

import forks
import usercustomize

LOADED = """argparse base64 concurrent.futures.thread contextlib copy dataclasses datetime fcntl fractions glob grp
hashlib importlib.util ipaddress json locale logging pathlib platform pwd runpy secrets selectors shlex shutil signal
socket statistics subprocess tarfile tempfile traceback typing unicodedata urllib.parse zipfile zlib""".split()


def run():
    sys.path[0] = ""
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = "<stdin>"
    usercustomize.use_code_cache()
    with open(0, "rb", closefd=False) as piped:
        source = piped.read()
    exec(compile(source, "<stdin>", "exec"), vars(main))


if __name__ == "__main__":
    for name in LOADED:
        importlib.import_module(name)
    forks.serve(run)
