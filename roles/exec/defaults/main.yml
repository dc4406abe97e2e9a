---
ascend_exec: []
ascend_exec_timeout: 60
