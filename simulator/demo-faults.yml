---
# The demo's servers, with faults that let bringup pass and a job time out.
servers:
  - {hardware: a3, super_pod: 0, links_down: [5], ports: {5: {optics: not present}}}
  - {hardware: a3, super_pod: 0, lossy: [12], ports: {3: {mtu: 1500}}}
  - {hardware: a3, super_pod: 1, fabric: {9: another VLAN}}
  - {hardware: a3, super_pod: 1, pod_fabric: another switch, health: {0: Warning}}
