---
argument_specs:
  main:
    short_description: Tune the servers' kernels for HCCL
    description:
      - >-
        Reserves HCCL's ports, and sets the sysctls and the CPU governor that vllm-ascend advises. The settings apply
        at once and at every boot. The role does nothing until O(ascend_host_tuning) is set.
    options:
      ascend_host_tuning:
        description: V(true) tunes the server, V(absent) brings the old values back, and V(false) leaves it alone.
        type: raw
        default: false
      ascend_fail_on:
        description: As in P(npuops.ascend.bringup#role).
        type: str
        choices: [error, warning, never]
        default: error
    examples: |
      - name: Tune the servers
        hosts: ascend
        become: true
        gather_facts: false
        roles: [npuops.ascend.host_tuning]
        vars:
          ascend_host_tuning: true
