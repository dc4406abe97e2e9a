"""report.html in a real browser."""

import re
import subprocess

from benchmarks.facts import servers_of
from plugins.plugin_utils.check.pings import check_pings
from plugins.plugin_utils.check.report import make_report
from plugins.plugin_utils.check.report_servers import describe_servers
from plugins.plugin_utils.reports.pages import check_page
from tests.support.checks import answered, check, planned_pings
from tests.support.plans import plan
from tests.support.programs import need_namespaces, program

MARKUP = "<img src=x><b id=injected>"


def browse(report, directory):
    """The page's DOM once loaded. The browser has no network, and leaves a screenshot beside the page."""
    need_namespaces()
    (directory / "report.html").write_bytes(check_page(report))
    browser = [
        "unshare",
        "--net",
        program("chromium"),
        "--headless",
        "--no-sandbox",
        f"--user-data-dir={directory}/profile",
    ]
    actions = ["--dump-dom", f"--screenshot={directory}/report.png", "--window-size=1300,2400"]
    done = subprocess.run(
        [*browser, *actions, (directory / "report.html").as_uri()], capture_output=True, text=True, timeout=300
    )
    assert (directory / "report.png").stat().st_size > 10_000
    return done.stdout


def test_four_servers_show_findings_grid_pings_and_ranks_and_text_stays_text(cluster, tmp_path):
    a2 = {"hardware": "a2"}
    odd = {**a2, "links_down": [2], "lossy": [5], "ports": {2: {"switch_port": MARKUP}}}
    dom = browse(check(cluster(a2, odd, {**a2, "name": "<i>节点", "fabric": {6: "x"}}, a2)), tmp_path)
    assert re.findall("<h2>(.*?)</h2>", dom) == [
        "Jobs",
        "Findings",
        "Servers and NPUs",
        "Not checked",
        "Versions",
        "Pings",
        "NUMA layout, ranks and readings",
    ]
    assert re.findall(r'<a class="(\w+)" href="#f\d+"[^>]*>(\d+)</a>', re.sub(' title="[^"]*"', "", dom)) == [
        ("error", "2"),
        ("warning", "5"),
        ("error", "6"),
    ]
    assert "<td>7</td><td>default</td><td>31</td><td>54-59</td>" in dom
    assert "&lt;img src=x&gt;&lt;b id=injected&gt;" in dom and "&lt;i&gt;节点" in dom
    assert not re.search("<(img|i|script|link)[ >]|<b ", re.sub(' title="[^"]*"', "", dom))


def test_a_large_cluster_is_drawn_server_by_server(tmp_path):
    entries = [{"hardware": "a2", "count": 256}]
    cut, dead = {f"node{n}" for n in range(97, 129)}, ("node200", 3)
    pings = answered(
        planned_pings(entries), lambda one, other: (one[0] in cut) == (other[0] in cut) and dead not in (one, other)
    )
    servers = servers_of(entries)
    dom = browse(
        make_report(list(check_pings(pings)), (), describe_servers(servers, plan(servers).made), pings), tmp_path
    )
    assert (dom.count('<div class="server">'), dom.count('<rect class="')) == (256, 4 * 256)
    assert re.findall(r'<a class="error"[^>]*>(node\d+)</a>', dom) == [f"node{n}" for n in range(97, 129)]
    assert "server by server" in dom and "node96 to node97: 48 of 48 lost" in dom
