"""Options that say how to reach a server's files and tools."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  root:
    description:
      - A prefix for the server's own files and tools, such as V(/host) inside a container.
      - Paths in other options and in the result do not include it.
    type: path
    default: /
"""

    DISCOVERY = r"""
options:
  subsets:
    description:
      - What to gather. V(devices) is always gathered, with the host address and the driver version.
      - V(network) is each NPU's RoCE address, or in an A3 super pod its vNIC address where it has no other.
      - V(super_pod) is an A3's pod id and SDIDs, and V(vnic) its vNIC addresses.
      - V(numa) is the CPUs and NUMA nodes, V(links) the link matrix and V(processes) each NPU's processes.
      - V(versions) is the firmware and CANN versions.
    type: list
    elements: str
    choices: [all, devices, network, super_pod, vnic, numa, links, processes, versions]
    default: [all]
  host_ip:
    description:
      - The server's address, or its interface such as V(bond0), or its subnet such as V(10.0.0.0/24).
      - Of several interfaces or subnets, such as V(bond0,eth0), the first that has an address on the server is used.
      - By default it is the address on the default route, or E(HOST_IP) inside a Kubernetes pod.
    type: str
"""

    TOOLS = r"""
options:
  timeout:
    description: The seconds after which one call of C(npu-smi) or C(hccn_tool) is killed.
    type: float
    default: 30
"""
