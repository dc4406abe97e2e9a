"""Reads logs of any size, and keeps only the lines that hold a marker, their neighbours, and each file's end.

It knows nothing of what the lines mean. The controller chooses the markers, judges what comes back,
and only then hides the secrets in it.
"""

from __future__ import annotations

import collections
import importlib
import os
import re
import stat
import time
import zlib
from typing import Any, BinaryIO, Callable, ContextManager, Iterable, Iterator, Mapping, NamedTuple, Sequence

from .errors import AscendError

MOST_CHARACTERS = 1200
# Small enough to stay in the CPU's cache for all the searches.
_BLOCK = 256 << 10
# What is seen of a line on each side of its marker.
_MARGIN = 8192
_SHOWN_BEFORE_MARKER = 400
_NEIGHBOUR_BYTES = 2400
_LINES_BEFORE, _LINES_AFTER, _LAST_LINES = 4, 4, 30
# Lines have one shape if they differ only in numbers. A server's 16 ranks may each print the same line twice.
_NUMBERS = b"0123456789abcdef"
_MOST_OF_ONE_SHAPE = 32
_MOST_SHAPES = 10000
# So many lines are kept from the start of a file, and as many from its end.
_NEW_SHAPES, _REPEATS = 400, 300
_MOST_FILES = 2000
_MOST_PROBLEMS = 20
# What a line costs in the answer, besides its text.
_LINE_OVERHEAD = 12

_DECOMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_UNREADABLE_SUFFIXES = (".zst", ".lz4", ".zip", ".7z", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
# Some collectors drop the escape character of a colour and leave the rest.
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|(?:\^\[|\ufffd)?\[[0-9]{1,2}(?:;[0-9]{1,3}){0,4}m(?![a-z]*\])")
# run.sh puts the name of an instance before its lines.
_INSTANCE = re.compile(rb"\[[a-z]+ \d+\] ")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufeff]+")


class _Line(NamedTuple):
    """`cost` says how soon the line is left out when the evidence is too large: 0 is last."""

    number: int
    text: str
    cost: int


class _Hit(NamedTuple):
    """A line with a marker, and the bytes on each side of it. `repeats` lines of its shape came before."""

    number: int
    before: bytes
    line: bytes
    after: bytes
    marker_at: int
    repeats: int


class _Block(NamedTuple):
    """Markers that start from `start` to `stop` are this block's. The rest of `data` is margin."""

    data: bytes
    start: int
    stop: int
    first_line: int


def open_regular(path: str) -> BinaryIO:
    """Refuses a pipe or a device, which could block or never end."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise AscendError("it is not a regular file")
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb")


def scan_files(
    paths: Iterable[str],
    request: Mapping[str, Any],
    open_file: Callable[[str], ContextManager[BinaryIO]] = open_regular,
) -> dict[str, Any]:
    """The evidence in a server's logs, as plain data.

    `request` has `markers`, `restarts` (markers of a run's first line), `anchors` (parts that many markers share),
    `most_bytes` of evidence, and `most_seconds`.
    The answer has `files`, each with `path`, `modified`, `is_restarted` and `lines` as `[number, text]`; `problems`,
    about what was not read; `bytes_read`; `is_trimmed`; and `is_one_run`, if no `restarts` were asked for.
    """
    search = _Search(request)
    files: list[dict[str, Any]] = []
    problems: list[str] = []
    bytes_read = size = 0
    is_trimmed = False
    newest_first = sorted(set(paths), key=lambda path: (-_modified(path), path))
    for index, path in enumerate(newest_first):
        if index == _MOST_FILES or time.monotonic() > search.deadline:
            left = len(newest_first) - index
            problems.insert(0, f"The oldest {left} of {len(newest_first)} files were not read. Name fewer logs.")
            break
        scan = _FileScan(search)
        try:
            with open_file(path) as file:
                scan.read(decompressed(path, file))
        except (OSError, AscendError, ImportError) as error:
            scan.problem = getattr(error, "strerror", None) or str(error)
        if scan.problem:
            extent = "to its end" if scan.bytes_read else "at all"
            problems.append(f"{_shown(path)} was not read {extent}: {scan.problem.rstrip('.')}.")
        bytes_read += scan.bytes_read
        lines = scan.lines()
        if lines:
            found = {"path": _shown(path), "modified": _modified(path), "is_restarted": scan.is_restarted}
            files.append({**found, "lines": lines})
            size += sum(map(_size, lines))
        if size > 4 * request["most_bytes"] + (4 << 20):
            is_trimmed = _trim(files, request["most_bytes"])
            size = request["most_bytes"]
    if len(problems) > _MOST_PROBLEMS:
        problems[_MOST_PROBLEMS:] = [f"{len(problems) - _MOST_PROBLEMS} more files were not read to their end."]
    is_trimmed = _trim(files, request["most_bytes"]) or is_trimmed
    answer = {"files": _as_plain(files), "problems": problems, "bytes_read": bytes_read}
    return {**answer, "is_trimmed": is_trimmed, "is_one_run": not request["restarts"]}


def scan_stream(file: BinaryIO, request: Mapping[str, Any]) -> list[list[Any]]:
    """The evidence in one open log, as `[number, text]`."""
    scan = _FileScan(_Search(request))
    scan.read(file)
    return [[line.number, line.text] for line in scan.lines()]


def may_be_cut(number: int, text: str, last_number: int | None) -> bool:
    """Whether a word may lie across an end of this line: at a file's start or end, or where it was shortened."""
    return number in (1, last_number) or len(text) >= _SHOWN_BEFORE_MARKER


def _shown(path: str) -> str:
    return os.fsencode(path).decode("utf-8", "replace")


def _modified(path: str) -> float:
    try:
        return os.stat(path).st_mtime
    except OSError:
        return 0.0


def decompressed(path: str, file: BinaryIO) -> Any:
    """The file itself, or its content if the name says that it is compressed."""
    if path.endswith(_UNREADABLE_SUFFIXES):
        raise AscendError("only plain, .gz, .bz2 and .xz logs can be read. Unpack it first")
    module = _DECOMPRESSORS.get(os.path.splitext(path)[1])
    # Imported late, since a Python that was built from source often lacks bz2 or lzma.
    return importlib.import_module(module).open(file) if module else file


class _Search:
    """Finds the markers.

    `re` looks for a pattern that starts with fixed text ten times faster than for a list of words. So the markers
    are grouped by a part that they share, their anchor, and each group is one pattern that starts there.
    """

    def __init__(self, request: Mapping[str, Any]) -> None:
        self.deadline = time.monotonic() + request["most_seconds"]
        self.restarts = [marker.encode() for marker in request["restarts"]]
        markers = [*request["markers"], *request["restarts"]]
        groups: dict[str, list[bytes]] = {}
        for marker in markers:
            anchor = next((part for part in request["anchors"] if part in marker), marker[0])
            rest = marker.partition(anchor)[2]
            groups.setdefault(anchor, []).append(f"{re.escape(rest)}(?<={re.escape(marker)})".encode())
        self._patterns = [
            re.compile(b"%s(?:%s)" % (re.escape(anchor).encode(), b"|".join(choices)))
            for anchor, choices in groups.items()
        ]

    def positions(self, block: _Block) -> list[int]:
        found: list[int] = []
        for pattern in self._patterns:
            found.extend(match.start() for match in pattern.finditer(block.data, block.start))
        return sorted(position for position in found if position < block.stop)

    def text(self, raw: bytes, marker_at: int = 0) -> str:
        """A line as it may be shown. A long one is shortened to what is around the marker."""
        text = self._clean(raw).rstrip()
        if len(text) <= MOST_CHARACTERS:
            return text
        start = max(0, len(self._clean(raw[:marker_at])) - _SHOWN_BEFORE_MARKER)
        return text[start : start + MOST_CHARACTERS]

    def _clean(self, raw: bytes) -> str:
        return _CONTROL.sub("", _COLOUR.sub("", raw.decode("utf-8", "replace")))


class _FirstAndLast:
    def __init__(self, most: int) -> None:
        self._most = most
        self._first: list[_Hit] = []
        self._last: collections.deque[_Hit] = collections.deque(maxlen=most)

    def add(self, hit: _Hit) -> None:
        (self._first if len(self._first) < self._most else self._last).append(hit)

    def clear(self) -> None:
        self._first.clear()
        self._last.clear()

    def __iter__(self) -> Iterator[_Hit]:
        return iter([*self._first, *self._last])


class _FileScan:
    """The first and the last lines of one file that hold a marker, with only so many of one shape."""

    def __init__(self, search: _Search) -> None:
        self.bytes_read = 0
        self.is_restarted = False
        self.problem = ""
        self._search = search
        self._restart_line = 0
        self._started: set[bytes] = set()
        self._new_shapes = _FirstAndLast(_NEW_SHAPES)
        self._repeats = _FirstAndLast(_REPEATS)
        self._end: list[_Line] = []
        self._counts: dict[bytes, int] = {}
        self._full_shapes: set[bytes] = set()

    def read(self, file: Any) -> None:
        skipped = 0
        block = None
        for block in self._blocks(file):
            if block.stop == len(block.data):
                # A log that several runs appended to has its last run here, in lines of the same shapes.
                self._counts.clear()
                self._full_shapes.clear()
                skipped = 0
            if skipped > 50:
                thinned = self._without_full_shapes(block)
                skipped = self._take_hits(thinned) + (len(block.data) - len(thinned.data)) // 200
            else:
                skipped = self._take_hits(block)
        if block:
            self._take_end(block)

    def lines(self) -> list[_Line]:
        hits = [*self._new_shapes, *self._repeats]
        lines = [_Line(hit.number, self._search.text(hit.line, hit.marker_at), 2 * hit.repeats) for hit in hits]
        known = {(hit.number, hit.line.rstrip(b"\r")) for hit in hits}
        for hit in sorted(hits, key=lambda hit: hit.repeats):
            for number, raw in _neighbours(hit):
                if (number, raw) not in known:
                    known.add((number, raw))
                    lines.append(_Line(number, self._search.text(raw), 2 * hit.repeats + _MOST_OF_ONE_SHAPE + 1))
        cheapest: dict[tuple[int, str], _Line] = {}
        for line in sorted([*lines, *self._end], key=lambda line: line.cost):
            if line.text and line.number >= self._restart_line:
                cheapest.setdefault(line[:2], line)
        return sorted(cheapest.values(), key=lambda line: line.number)

    def _blocks(self, file: Any) -> Iterator[_Block]:
        """The last block is a full one, unless the file is shorter."""
        data, start, number = self._next(file), 0, 1
        while True:
            more = b"" if self.problem else self._next(file)
            if len(more) < _BLOCK:
                data += more
                yield _Block(data, start, len(data), number)
                return
            stop = len(data) - _MARGIN
            yield _Block(data, start, stop, number)
            own = data[start:stop]
            # Twice as fast as count().
            number += len(own) - len(own.replace(b"\n", b""))
            data, start = data[stop - _MARGIN :] + more, _MARGIN

    def _next(self, file: Any) -> bytes:
        """Reads in small steps, so that a damaged archive gives all that comes before the damage."""
        parts = []
        size = 0
        try:
            while size < _BLOCK:
                if time.monotonic() > self._search.deadline:
                    raise AscendError("reading took too long. Name fewer logs")
                parts.append(file.read1(_BLOCK - size))
                if not parts[-1]:
                    break
                size += len(parts[-1])
        except (OSError, EOFError, AscendError, zlib.error) as error:
            self.problem = str(error)
        except Exception as error:
            # lzma has a class of its own, and may not be installed.
            if type(error).__name__ != "LZMAError":
                raise
            self.problem = str(error)
        self.bytes_read += size
        return b"".join(parts)

    def _without_full_shapes(self, block: _Block) -> _Block:
        """Empties the lines of which enough are kept. In a flood of errors, that is much faster than finding each."""
        own = block.data[block.start : block.stop]
        lines, shapes = own.split(b"\n"), own.translate(None, _NUMBERS).split(b"\n")
        full = self._full_shapes
        own = b"\n".join([b"" if shape in full else line for line, shape in zip(lines, shapes)])
        data = block.data[: block.start] + own + block.data[block.stop :]
        return _Block(data, block.start, block.start + len(own), block.first_line)

    def _take_hits(self, block: _Block) -> int:
        """Returns how many lines were skipped for their shape."""
        data, number, counted_to = block.data, block.first_line, block.start
        skipped = done = 0
        for position in self._search.positions(block):
            if position < done:
                continue
            number += data.count(b"\n", counted_to, position)
            counted_to = position
            start, end = _line_around(data, position)
            near = data[start:end]
            if len(near) > MOST_CHARACTERS:
                near = data[max(start, position - _SHOWN_BEFORE_MARKER) : min(end, position + MOST_CHARACTERS // 2)]
            done = min(end, position + len(near) - _SHOWN_BEFORE_MARKER) if len(near) < end - start else end
            if any(marker in near for marker in self._search.restarts):
                self._restart(number, near)
            repeats = self._count(near)
            if repeats >= _MOST_OF_ONE_SHAPE:
                skipped += 1
                continue
            before = data[max(0, start - _NEIGHBOUR_BYTES) : start]
            if start <= _NEIGHBOUR_BYTES and block.start == 0:
                before = b"\n" + before
            hit = _Hit(number, before, data[start:end], data[end : end + _NEIGHBOUR_BYTES], position - start, repeats)
            (self._repeats if repeats else self._new_shapes).add(hit)
        return skipped

    def _count(self, raw: bytes) -> int:
        """How many lines of this shape came before."""
        shape = raw.translate(None, _NUMBERS)
        if len(self._counts) > _MOST_SHAPES:
            self._counts.clear()
            self._full_shapes.clear()
        repeats = self._counts.get(shape, 0)
        self._counts[shape] = repeats + 1
        if repeats == _MOST_OF_ONE_SHAPE:
            self._full_shapes.update((shape, shape + b"\r"))
        return repeats

    def _restart(self, number: int, raw: bytes) -> None:
        """Each instance in a log prints a first line. A run begins where one of them prints it again."""
        label = _INSTANCE.match(raw)
        if label and label[0] not in self._started:
            self._started.add(label[0])
            return
        self._started = {label[0]} if label else set()
        self.is_restarted = True
        self._restart_line = number
        for kept in (self._new_shapes, self._repeats, self._counts, self._full_shapes):
            kept.clear()

    def _take_end(self, block: _Block) -> None:
        lines = block.data.rsplit(b"\n", _LAST_LINES)
        number = block.first_line + block.data.count(b"\n", block.start)
        for distance, raw in enumerate(reversed(lines)):
            shown = _as_displayed(raw)
            is_cut = distance == len(lines) - 1 and block.start > 0
            if distance < _LAST_LINES and not is_cut and len(shown) <= MOST_CHARACTERS:
                # The very last lines say until when the process lived.
                cost = 1 if distance < 2 else _MOST_OF_ONE_SHAPE + 1
                self._end.append(_Line(number - distance, self._search.text(shown), cost))


def _line_around(data: bytes, position: int) -> tuple[int, int]:
    """A progress bar's carriage return ends a line too, though it is not counted."""
    start, end = max(0, position - _MARGIN), min(len(data), position + _MARGIN)
    for separator in (b"\n", b"\r"):
        start = data.rfind(separator, start, position) + 1 or start
        found = data.find(separator, position, end)
        end = end if found < 0 else found
    return start, end


def _neighbours(hit: _Hit) -> Iterator[tuple[int, bytes]]:
    """The outermost piece on each side may be cut, and the innermost is of the hit's own line."""
    for distance, raw in enumerate(reversed(hit.before.rsplit(b"\n", _LINES_BEFORE + 1)[1:-1]), 1):
        yield hit.number - distance, _as_displayed(raw)
    for distance, raw in enumerate(hit.after.split(b"\n", _LINES_AFTER + 1)[1:-1], 1):
        yield hit.number + distance, _as_displayed(raw)


def _as_displayed(raw: bytes) -> bytes:
    """What a terminal leaves of a line with a progress bar."""
    return raw.rstrip(b"\r").rpartition(b"\r")[2]


def _size(line: _Line) -> int:
    return len(line.text.encode()) + _LINE_OVERHEAD


def _trim(files: Sequence[dict[str, Any]], most_bytes: int) -> bool:
    """Leaves out repeats and neighbours first, and then the middle of each file. Returns whether it had to."""
    ranked = []
    for file_index, file in enumerate(files):
        totals = collections.Counter(line.cost for line in file["lines"])
        seen: collections.Counter[int] = collections.Counter()
        for index, line in enumerate(file["lines"]):
            from_edge = min(seen[line.cost], totals[line.cost] - seen[line.cost] - 1)
            seen[line.cost] += 1
            ranked.append((line.cost, from_edge, file_index, index, _size(line)))
    kept: dict[int, list[int]] = {}
    for _cost, _from_edge, file_index, index, size in sorted(ranked):
        most_bytes -= size if file_index in kept else size + len(files[file_index]["path"]) + 80
        if most_bytes < 0:
            break
        kept.setdefault(file_index, []).append(index)
    for file_index, file in enumerate(files):
        file["lines"] = [file["lines"][index] for index in sorted(kept.get(file_index, []))]
    return most_bytes < 0


def _as_plain(files: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{**file, "lines": [[line.number, line.text] for line in file["lines"]]} for file in files if file["lines"]]
