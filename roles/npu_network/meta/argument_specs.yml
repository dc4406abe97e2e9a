---
argument_specs:
  main:
    short_description: Configure the NPUs' network ports
    description:
      - >-
        Plans the addresses of the whole cluster, and sets on each server what is declared and differs.
    options:
      ascend_network:
        description: >-
          A mapping with any of C(subnet), C(gateway), C(netdetect), C(mtu), C(tls), C(pfc), C(dscp_to_tc) and
          C(force).
        type: raw
        default: {}
      ascend_npu_addresses:
        description: The server's NPU addresses, as a list in physical order or a mapping from physical ids.
        type: raw
        default: []
