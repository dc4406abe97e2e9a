---
argument_specs:
  main:
    short_description: Write an Ascend C compile environment that fits each server
    description: Writes C(kernel_build.sh) with M(npuops.ascend.kernel_env), and shows the job count and its grounds.
    options:
      ascend_kernel_job_memory_gib:
        description: The memory that one compile may need.
        type: float
        default: 4
      ascend_kernel_reserved_memory_gib:
        description: The memory that builds leave to everything else.
        type: float
        default: 8
      ascend_kernel_concurrent_builds:
        description: How many builds share the server.
        type: int
        default: 1
      ascend_kernel_log_dir:
        description: A directory on the server for CANN's own build logs. By default CANN keeps none.
        type: str
      ascend_kernel_coverage:
        description: Compile for coverage.
        type: bool
        default: false
      ascend_kernel_ccache:
        description: Compile through C(ccache).
        type: bool
        default: false
      ascend_config_dir:
        description: The directory on each server for C(kernel_build.sh) and C(operators.sh).
        type: str
        default: /etc/npuops
      ascend_root:
        description: As in the role P(npuops.ascend.discover#role).
        type: str
        default: /
      ascend_tool_timeout:
        description: The seconds after which one call of C(npu-smi) or C(ld.lld) is killed.
        type: float
        default: 30
    examples: |
      - name: Size the compiles for two developers who build at once
        hosts: ascend
        become: true
        gather_facts: false
        roles: [npuops.ascend.kernel_env]
        vars:
          ascend_kernel_concurrent_builds: 2
