---
ascend_cpu_binding: true
ascend_cpu_ratio: 0.5
ascend_cpus_per_npu:
ascend_reserved_cpus:
ascend_borrow_cpus: false
