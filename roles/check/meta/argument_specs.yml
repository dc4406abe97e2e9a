---
argument_specs:
  main:
    short_description: Name every fault before a job starts
    description:
      - >-
        Changes no server. Checks hardware, network and drift, pings, writes the report, and fails on an error.
      - >-
        The variables of the role P(npuops.ascend.bringup#role) and its parts say what should be there.
    options:
      ascend_idle:
        description: The cluster should be idle, so processes on NPUs and HCCL's ports in use are errors.
        type: bool
        default: false
      ascend_pings:
        description: >-
          V(sample) is up to five pings from each NPU on each fabric. V(all) is every pair, and V(none) none.
        type: str
        default: sample
      ascend_ask_tls:
        description: Ask for the TLS switch even where C(hccn_tool) then writes it to C(/etc/hccn.conf).
        type: bool
        default: false
      ascend_waived_rules:
        description: The rules whose findings do not count.
        type: list
        elements: str
        default: []
