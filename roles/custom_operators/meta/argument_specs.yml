---
argument_specs:
  main:
    short_description: Build custom operator packages once, and install them everywhere
    description:
      - Builds each project on one server of each architecture, chip and CANN version, installs the packages, and
        keeps C(operators.sh), which makes CANN find them.
      - The role P(npuops.ascend.kernel_env#role) runs first, and its variables apply.
    options:
      ascend_operators:
        description:
          - A mapping from vendor names to their settings. A vendor that is left out stays as it is.
          - C(source) is a project's directory and C(package) a ready C(.run) file, both on the controller. Give one.
          - C(ops) lists the operators of a project whose C(build.sh) takes C(--ops), as vllm-ascend's does.
          - C(sanitizer) and C(keep_intermediates) are build switches, and false by default.
          - C(priority) is a whole number, 0 by default. CANN looks first in the vendor with the highest.
          - C(state) is V(present) or V(absent).
        type: raw
        default: {}
      ascend_operator_dir:
        description: The directory on each server that operators are built and installed in.
        type: str
        default: /usr/local/npuops/operators
      ascend_operator_prune:
        description:
          - Remove the declared vendors' earlier releases, and keep only the one in use.
          - A job that started before an upgrade still loads kernels from its own release, so restart such jobs first.
        type: bool
        default: false
      ascend_operator_timeout:
        description: The seconds after which one build or one installer is killed.
        type: float
        default: 7200
      ascend_output_dir:
        description: The controller keeps the built packages in C(operators) under this directory.
        type: str
        default: ascend-out
    examples: |
      - name: Build a project once, and install it on every server
        hosts: ascend
        become: true
        gather_facts: false
        roles: [npuops.ascend.custom_operators]
        vars:
          ascend_operators:
            customize: {source: ops/add_custom}
