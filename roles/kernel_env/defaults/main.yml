---
ascend_kernel_job_memory_gib: 4
ascend_kernel_reserved_memory_gib: 8
ascend_kernel_concurrent_builds: 1
ascend_kernel_log_dir:
ascend_kernel_coverage: false
ascend_kernel_ccache: false
