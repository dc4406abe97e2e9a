---
ascend_wait: ready
ascend_start_timeout: 3600
ascend_restart: false
