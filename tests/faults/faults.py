"""Each fault takes a bed and a seeded generator, runs bringup under the fault, removes it, and returns the runs."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.faults.bed import JOBS, NAMES, NEW, OLD

_WRITE = ("os.remove", "fcntl.flock", "os.chown", "os.chmod", "os.rename")
# A file of orders, a kind of step, and the fewest such steps. Writing is over in milliseconds, so it weighs most.
_MOMENTS = [
    ("discovery", "import", 4),
    ("discovery", "subprocess.Popen", 20),
    ("settings", "import", 4),
    *[("settings", "subprocess.Popen", 66)] * 3,
    *(("settings", event, 1) for event in _WRITE[2:]),
    ("files", "import", 4),
    *(("files", event, 2) for event in _WRITE * 2),
    ("files", "done", 1),
]
_CALLS = (
    "npu-smi",
    "npu-smi info -m",
    "npu-smi info",
    "hccn_tool",
    "hccn_tool -i {} -ip -g",
    "hccn_tool -i {} -gateway -g",
    "hccn_tool -i {} -gateway -s gateway 10.30.0.1",
)


def _interrupt(bed, random, action):
    name, (module, event, most) = random.choice(NAMES), random.choice(_MOMENTS)
    order = {"module": module, "event": event, "nth": random.randint(1, most), "action": action}
    print(name, order)
    bed.order(name, **order)
    return name


def module_killed(bed, random):
    name = _interrupt(bed, random, "kill")
    run = bed.bringup(**NEW)
    assert bed.struck(name)
    return [run]


def link_cut(bed, random):
    name = _interrupt(bed, random, "cut")
    run = bed.bringup(**NEW)
    assert bed.struck(name) and run.status != 0
    bed.shell(name, "ip link set eth0 up; ip route add default via 10.0.0.1")
    return [run]


def two_controllers(bed, random):
    """The second runs while the first stands still on one server, or sets off at that moment and races it."""
    name = _interrupt(bed, random, "pause")
    other = random.choice([NEW, OLD, {**NEW, "ascend_device_port": 17000}, {**NEW, "ascend_device_port": 17000}])
    with ThreadPoolExecutor(2) as pool:
        try:
            first = pool.submit(bed.bringup, **NEW)
            while not bed.struck(name) and not first.done():
                time.sleep(0.02)
            second = pool.submit(bed.bringup, **other)
            time.sleep(random.uniform(0, 4)) if random.random() < 0.4 else second.result()
        finally:
            bed.withdraw(name)
    assert bed.struck(name)
    return [first.result(), second.result()]


def disk_full(bed, random):
    """The jobs' disk, with room for nothing or half of env.sh; or every temporary directory, which we do not need."""
    name, free = random.choice(NAMES), random.choice([0, 4096, 4096])
    scratch = ["/tmp", "/var/tmp", "/run/home/operator"] if random.random() < 0.2 else []
    place = "/run/tmp" if scratch else "/etc/npuops"
    steps = [
        f"mkdir -p {place}; cp -a {place} /run/kept; mount -t tmpfs -o size=1m,mode=755 disk {place}",
        f"cp -a /run/kept/. {place}; cat /dev/zero >{place}/filler 2>/dev/null || truncate -s -{free} {place}/filler",
        *(f"mount --bind {place} {other}" for other in scratch),
    ]
    bed.shell(name, "; ".join(steps))
    run = bed.bringup(**NEW)
    assert (run.status == 0, "No space left on device. Free" in run) == (bool(scratch), not scratch)
    bed.shell(name, "; ".join([f"rm {place}/filler", *(f"umount -n {other}" for other in scratch)]))
    return [run]


def disk_read_only(bed, random):
    name, place = random.choice(NAMES), random.choice(["/etc", "/etc/npuops", "/etc/npuops/train"])
    bed.shell(name, f"mkdir -p {place}; mount --bind {place} {place}; mount -o remount,ro,bind {place}")
    run = bed.bringup(**NEW)
    assert run.status != 0 and "Read-only file system" in run
    bed.shell(name, f"mount -o remount,rw,bind {place}")
    return [run]


def _misbehave(bed, random, reply):
    name, call = random.choice(NAMES), random.choice(_CALLS).format(random.randrange(8))
    print(name, call, reply[:60])
    file = bed.reply_file(name, call)
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(reply)
    run = bed.bringup(**NEW)
    assert [one for one in bed.calls(name) if one.startswith(call)]
    file.unlink()
    return [run]


def tool_hangs(bed, random):
    (run,) = _misbehave(bed, random, b"hang\n")
    assert "did not answer in 5 s" in run
    return [run]


def tool_prints_invalid_output(bed, random):
    invalid = [
        random.randbytes(random.randint(1, 3000)),
        b"",
        "设备忙，请稍后再试\n".encode("gbk"),  # noqa: RUF001
        b"ipaddr:10.30.\nnetmask:{{ 6 * 7 }}\n",
        b"| 0 | 910B3 | OK |\n" * 200_000,
    ]
    replies = [b"%d\n%s" % (random.choice([0, 0, 1, 139]), text) for text in invalid]
    return _misbehave(bed, random, random.choice([*replies, b"flood\n"]))


def symlink(bed, random):
    """In a file's place a link is refused; in a directory's place it is followed, and refused if it leads nowhere."""
    name, job = random.choice(NAMES[1:]), random.choice(list(JOBS))
    directory = f"/etc/npuops/{job}"
    bed.shell(name, f"mkdir -p {directory}; echo precious >/etc/precious")
    kind = random.choice(
        ["/etc/precious", "/etc/nowhere", "/etc", "hccl.json", "/dev/null", "directory", "lost directory"]
    )
    if kind.endswith("directory"):
        target = "../moved" if kind == "directory" else "../lost"
        bed.shell(name, f"mv {directory} /etc/moved; ln -s {target} {directory}")
    else:
        link = f"{directory}/{random.choice(['hccl.json', 'hccl.json', 'env.sh'])}"
        bed.shell(name, f"[ ! -e {link} ] || mv {link} /etc/saved; ln -s {kind} {link}")
    run = bed.bringup(**NEW)
    assert (run.status == 0, "is a link to ../lost" in run) == (kind == "directory", kind == "lost directory")
    if not kind.endswith("directory"):
        assert f"{link} is a symbolic link" in run and bed.seen(name, link).is_symlink()
        bed.shell(name, f"rm {link}; [ ! -e /etc/saved ] || mv /etc/saved {link}")
    assert (bed.seen(name, "/etc/precious").read_text(), bed.seen(name, "/etc/nowhere").exists()) == (
        "precious\n",
        False,
    )
    if kind == "lost directory":
        bed.shell(name, "mv /etc/moved /etc/lost")
    return [run]
