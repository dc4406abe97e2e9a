"""Directories of code, on the controller and on the servers."""

import os


def write_tree(top, files):
    """None removes a file."""
    for name, text in files.items():
        path = top / name
        if text is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
    return top


def read_tree(top):
    """Each file's text and each link's target, without our record."""
    found = {}
    for path in top.rglob("*"):
        name = str(path.relative_to(top))
        if not name.startswith(".npuops-sent") and (path.is_symlink() or path.is_file()):
            found[name] = f"-> {os.readlink(path)}" if path.is_symlink() else path.read_text()
    return found
