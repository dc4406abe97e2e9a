---
argument_specs:
  main:
    short_description: Tune the servers' kernels for HCCL
    description:
      - >-
        Reserves HCCL's ports, and sets the sysctls and the CPU governor that vllm-ascend advises, lastingly and
        reversibly.
    options:
      ascend_host_tuning:
        description: V(true) tunes the server, V(absent) undoes that, and V(false) leaves it alone.
        type: raw
        default: false
