---
ascend_env: {}
ascend_model:
ascend_exports: []
