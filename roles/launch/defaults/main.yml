---
ascend_env: {}
ascend_exports: []
