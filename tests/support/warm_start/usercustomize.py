"""A simulated server's Python loads this. It hands a module to module_server.py, or else gives it a cache of code.

What the controller sends is compiled only once, and so is each method of a dataclass.
"""

import _imp
import builtins
import gc
import marshal
import os
import sys

CACHE = f"{os.path.dirname(os.path.realpath(__file__))}/code/{sys.implementation.cache_tag}"
real_compile, real_exec = compile, exec


def cached(source, filename):
    path = f"{CACHE}-{_imp.source_hash(0, source if isinstance(source, bytes) else source.encode()).hex()}"
    if os.path.exists(path):
        with open(path, "rb") as file:
            code = marshal.loads(file.read())
        # Ansible unpacks a module under another path each time.
        _imp._fix_co_filename(code, filename)
        return code
    code = real_compile(source, filename, "exec", dont_inherit=True)
    try:
        with open(f"{path}-{os.urandom(8).hex()}", "wb") as file:
            marshal.dump(code, file)
        os.rename(file.name, path)
    except OSError:
        # A test has filled the disk, or runs as another user.
        return code
    return code


def compile_once(source, filename, *arguments, **options):
    is_sent = str(filename).startswith("/dev/null/npuops_server") or "_payload.zip/" in str(filename)
    if not is_sent or arguments != ("exec",) or options != {"dont_inherit": True}:
        return real_compile(source, filename, *arguments, **options)
    import dataclasses

    # As the real one does: the faults wait for this event.
    sys.audit("compile", source, filename)
    dataclasses.exec = lambda text, *scopes: real_exec(cached(text, "<string>"), *scopes)
    return cached(source, filename)


def use_code_cache():
    builtins.compile = compile_once
    # The collector runs most while modules are loaded, and finds nothing then.
    gc.set_threshold(100_000)


# Ansible pipes a module in.
if sys.argv == [""] and sys.version_info[:2] >= (3, 9):
    if "NPUOPS_WARM_START" in os.environ:
        import forks

        forks.hand_over("module_server.py", forks.variables())
    use_code_cache()
