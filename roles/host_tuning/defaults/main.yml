---
ascend_host_tuning: false
