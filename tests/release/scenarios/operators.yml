---
# One operator package is built from source and one is ready. The toolchain is only names, and the packages are plain
# scripts, so that their checksums are the same on every machine.
servers:
  - hardware: 310p
    files:
      proc/meminfo: "MemTotal:       75497472 kB"
      proc/self/status: "Cpus_allowed_list:\t0-15"
      proc/sys/kernel/arch: aarch64
      usr/local/Ascend/ascend-toolkit/set_env.sh: "true"
vars:
  ascend_kernel_job_memory_gib: 6
  ascend_kernel_concurrent_builds: 2
  ascend_kernel_log_dir: /data/kernel-logs
  ascend_operators:
    custom_transformer: {source: project, ops: [add, mul], sanitizer: false, keep_intermediates: false}
    partner: {package: partner.run, priority: 10, state: present}
server_programs:
  - usr/bin/ar
  - usr/bin/make
  - usr/local/Ascend/ascend-toolkit/latest/compiler/ccec_compiler/bin/bisheng
  - usr/local/Ascend/ascend-toolkit/latest/compiler/ccec_compiler/bin/ccec
  - usr/local/Ascend/ascend-toolkit/latest/compiler/ccec_compiler/bin/ld.lld
controller_files:
  partner.run: &installer |
    #!/bin/bash
    vendor=partner
    for word; do case $word in --install-path=*) target=${word#*=}/vendors/$vendor ;; esac; done
    mkdir -p "$target/bin" "$target/op_api/lib"
    echo "kernels of $vendor" >"$target/op_api/lib/kernels.txt"
    echo "export ASCEND_CUSTOM_OPP_PATH=$target:" >"$target/bin/set_env.bash"
    echo SUCCESS
  project/installer: *installer
  project/build.sh: |
    mkdir build_out
    sed s/partner/custom_transformer/ installer >build_out/operators.run
playbooks: [kernel_build, bringup]
