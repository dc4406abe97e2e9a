---
ascend_memory_pools:
ascend_numa_config: false
